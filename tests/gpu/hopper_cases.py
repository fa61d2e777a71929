"""Small kernels for Hopper's barriers, bulk copies and clusters. `hopper_record.py` runs them on an H100.

Each block copies its 4 KiB of `out` into a shared tile, runs the case's lines, and copies the tile back. `data` is the
global memory that the tensor map describes. The result is both arrays, or the name of the GPU's error.
"""

import itertools
import math
import zlib
from dataclasses import dataclass, replace

import numpy as np

TILE, THREADS, DATA = 4096, 128, 32768
TYPES = ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32ftz", "tf32", "tf32ftz"]
"""In the order of CUtensorMapDataType."""
SIZES = dict(zip(TYPES, (1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4))) | {"b32": 4, "b64": 8}
SWIZZLES = (0, 32, 64, 128)
OPERATIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
BYTES = "mbarrier::complete_tx::bytes"


@dataclass(frozen=True)
class Map:
    """The arguments of `cuTensorMapEncodeTiled`, with its enums as numbers."""

    type: int
    dims: tuple
    strides: tuple
    box: tuple
    steps: tuple
    interleave: int = 0
    swizzle: int = 0
    promotion: int = 0
    fill: int = 0
    offset: int = 0


def tensor(type, dims, box, swizzle=0, steps=None, **others):
    """Rows are padded, so that an element outside the tensor has something there to be mistaken for it."""
    row = -(-dims[0] * SIZES[type] // 32) * 32 + 32
    strides = tuple(row * math.prod(dims[1:axis]) for axis in range(1, len(dims)))
    others = {"strides": strides, "offset": 256} | others
    steps = steps or (1,) * len(dims)
    return Map(TYPES.index(type), dims, box=box, steps=steps, swizzle=SWIZZLES.index(swizzle), **others)


@dataclass(frozen=True)
class Case:
    name: str
    lines: str
    map: Map = tensor("u32", (16, 8), (8, 4))  # noqa: RUF009
    type: str = "u32"
    grid: tuple = (1, 1, 1)
    cluster: tuple | None = None
    directives: str = ""

    @property
    def ptx(self):
        sync = "barrier.cluster.arrive; barrier.cluster.wait;" if self.grid != (1, 1, 1) else "bar.sync 0;"
        return _KERNEL.format(lines=self.lines, sync=sync, directives=self.directives)

    def arrays(self):
        random = np.random.RandomState(zlib.crc32(self.name.encode()))
        return [_values(random, self.type, size) for size in (DATA, TILE * math.prod(self.grid))]


def _values(random, type, nbytes):
    """Random bits; and for a quarter each, small integers and the awkward floating-point values."""
    bits = 8 * SIZES[type]
    values = random.randint(0, 256, nbytes).astype(np.uint8).view(f"u{SIZES[type]}")
    if bits > 8:
        fraction = {16: 7 if type == "bf16" else 10, 32: 23, 64: 52}[bits]
        infinity, tiny = (1 << bits - 1) - (1 << fraction), 1 << fraction
        awkward = [0, 1, tiny - 1, tiny, tiny + 1, infinity - 1, infinity, infinity + 1, infinity + tiny // 2 + 5]
        awkward += [
            (1 << bits - 1) - 1,
            0x1000,
            0x3000,
            infinity // 2 & ~0xFFF | 0x1000,
            infinity // 2 & ~0x3FFF | 0x1000,
        ]
        awkward = np.array(awkward + [value | 1 << bits - 1 for value in awkward], values.dtype)
        kind = random.randint(0, 4, len(values))
        values = np.where(kind == 0, awkward[random.randint(0, len(awkward), len(values))], values)
        values = np.where(kind == 1, values % 8, values)
    return values.view(np.uint8)


_KERNEL = """.version 8.7
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 tile[];
.visible .entry k(.param .align 64 .b8 map[128], .param .u64 data, .param .u64 out) {directives} {{
.shared .align 8 .b64 bar[4];
.reg .b32 %t, %b, %rank, %peer, %s, %own, %bar, %r<9>; .reg .b64 %map, %data, %out, %d<9>;
.reg .pred %first, %p<4>; .reg .b16 %h;
mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0; mov.u32 %s, tile; mov.u32 %bar, bar; mad.lo.u32 %own, %t, 32, %s;
mov.u64 %map, map; cvta.param.u64 %map, %map; ld.param.u64 %data, [data]; ld.param.u64 %out, [out];
mov.u32 %rank, %cluster_ctarank; xor.b32 %peer, %rank, 1;
mov.u32 %b, %ctaid.z; mov.u32 %r1, %nctaid.y; mov.u32 %r2, %ctaid.y; mad.lo.u32 %b, %b, %r1, %r2;
mov.u32 %r1, %nctaid.x; mov.u32 %r2, %ctaid.x; mad.lo.u32 %b, %b, %r1, %r2;
mad.wide.u32 %out, %b, 4096, %out; mad.wide.u32 %out, %t, 32, %out;
ld.global.v2.u64 {{%d1, %d2}}, [%out]; st.shared.v2.u64 [%own], {{%d1, %d2}};
ld.global.v2.u64 {{%d1, %d2}}, [%out+16]; st.shared.v2.u64 [%own+16], {{%d1, %d2}};
@%first mbarrier.init.shared.b64 [%bar], 1;
fence.proxy.async; {sync}
{lines}
{sync}
ld.shared.v2.u64 {{%d1, %d2}}, [%own]; st.global.v2.u64 [%out], {{%d1, %d2}};
ld.shared.v2.u64 {{%d1, %d2}}, [%own+16]; st.global.v2.u64 [%out+16], {{%d1, %d2}};
ret;
}}"""

# It gives up in the end, so that a wrong case cannot hang the GPU, and then leaves the barrier's bits in the tile.
WAIT = """{ .reg .b32 %n; .reg .pred %done; mov.u32 %n, 0;
AGAIN: mbarrier.test_wait.parity.shared.b64 %done, [%bar], 0; @%done bra DONE;
add.u32 %n, %n, 1; setp.lt.u32 %done, %n, 20000; @%done bra AGAIN;
ld.volatile.shared.u64 %d8, [%bar]; st.shared.u64 [%s+4088], %d8; DONE: }"""
FLUSH = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
POLICY = "createpolicy.fractional.L2::evict_first.b64 %d7, 1.0;"


def expect(nbytes):
    return f"@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {nbytes};"


def _at(coordinates):
    return f"[%map, {{{', '.join(map(str, coordinates))}}}]"


def box_bytes(map):
    counts = [-(-extent // step) for extent, step in zip(map.box, map.steps)]
    if map.interleave:
        return math.prod(counts) // counts[-2] * (8 << map.interleave)
    return map.box[0] * math.prod(counts[1:]) * SIZES[TYPES[map.type]]


def load(name, map, at, to=0):
    copy = f"cp.async.bulk.tensor.{len(at)}d.shared::cluster.global.{BYTES} [%s+{to}], {_at(at)}, [%bar];"
    return Case(f"load {name}", f"{expect(box_bytes(map))} @%first {copy} {WAIT}", map, TYPES[map.type])


def store(name, map, at, to=0, operation=""):
    opcode = f"cp{'.reduce' * bool(operation)}.async.bulk.tensor.{len(at)}d.global.shared::cta"
    copy = f"{opcode}{'.' * bool(operation)}{operation}.tile.bulk_group {_at(at)}, [%s+{to}];"
    return Case(f"{operation or 'store'} {name}", f"@%first {copy} {FLUSH}", map, TYPES[map.type])


def _tensor_copies(copy):
    for rank, swizzle in itertools.product(range(1, 6), SWIZZLES):
        type = ("u8", "u16", "u32", "u64")[(rank + swizzle // 32) % 4]
        inner = (swizzle or 48) // SIZES[type]
        map = tensor(type, (2 * inner + 1, 7, 3, 2, 2)[:rank], (inner, 3, 2, 2, 2)[:rank], swizzle)
        step = 16 // SIZES[type]
        yield copy(f"{rank}d swizzle {swizzle}", map, (step, 2, 1, 0, 0)[:rank])
        yield copy(f"{rank}d swizzle {swizzle} past the end", map, (inner + step, 5, 2, 1, 1)[:rank])
        if copy is load or swizzle == 0:
            yield copy(f"{rank}d swizzle {swizzle} before the start", map, (-step, -1, -1, 0, -1)[:rank])
    for swizzle, to in itertools.product(SWIZZLES, (128, 384, 640)):
        yield copy(
            f"swizzle {swizzle} to {to}", tensor("u16", (99, 30), ((swizzle or 16) // 2, 21), swizzle), (8, 1), to
        )
    for swizzle, inner in ((32, 16), (64, 16), (64, 32), (64, 48), (128, 16), (128, 32), (128, 64), (128, 96)):
        yield copy(f"swizzle {swizzle} rows of {inner}", tensor("u8", (200, 9, 3), (inner, 5, 2), swizzle), (16, 1, 0))
    for type in TYPES:
        map = tensor(type, (61, 12), (256 // max(SIZES[type], 4), 8))
        yield copy(type, map, (16, 5))
        if "f" in type:
            yield copy(f"{type} filled with NaN", replace(map, fill=1), (16, 5))
    for steps in ((1, 2, 1), (1, 3, 2), (1, 8, 3), (2, 1, 1), (4, 2, 1), (3, 1, 1)):
        yield copy(f"steps {steps}", tensor("u32", (21, 11, 5), (16, 9, 4), steps=steps), (8, 3, 2))
    for interleave, swizzle, type in ((1, 0, "u16"), (1, 32, "u16"), (2, 32, "u16"), (1, 0, "u32"), (1, 128, "u8")):
        for at, steps in (((1, 1, 0), (1, 1, 1)), ((7, 3, 2), (1, 1, 1)), ((1, 0, 0), (2, 1, 1))):
            map = tensor(type, (10, 5, 3), (16 // SIZES[type], 3, 2), swizzle, steps, interleave=interleave)
            yield copy(f"interleave {interleave} {swizzle} {type} {at}", replace(map, strides=(512, 4096)), at)
    for rank, interleave in itertools.product((4, 5), (1, 2)):
        map = tensor("u32", (6, 3, 3, 3, 3)[:rank], (4, 2, 2, 2, 2)[:rank], 32, interleave=interleave)
        yield copy(
            f"interleave {interleave} {rank}d",
            replace(map, strides=(256, 768, 2304, 6912)[: rank - 1]),
            (3, 1, 1, 0, 1)[:rank],
        )
    plain = tensor("u32", (20, 9), (8, 4))
    yield copy("wholly outside", plain, (400, 100))
    yield copy("a box larger than the tensor", tensor("u16", (3, 2), (16, 4)), (0, 0))
    yield copy("with L2 promotion", replace(plain, promotion=3), (4, 1))
    yield copy("a column that is not aligned", plain, (1, 0))
    yield copy("1d from an element that is not aligned", tensor("u32", (50,), (8,)), (2,))
    yield copy("too few coordinates", plain, (4,))
    yield copy("too many coordinates", plain, (4, 1, 0))
    for to in (16, 64):
        yield copy(f"to {to}", plain, (0, 0), to)


def _tensor_reductions():
    for operation, type in itertools.product(OPERATIONS, TYPES):
        if operation in ("add", "min", "inc", "and") or type in ("u32", "s32", "u64", "s64", "f16", "bf16"):
            yield store(type, tensor(type, (123, 9), (128, 4)), (0, 2), operation=operation)
    for rank in range(1, 6):
        map = tensor("s32", (21, 7, 3, 2, 2)[:rank], (16, 3, 2, 2, 2)[:rank], 64)
        yield store(f"{rank}d", map, (8, 5, 1, 0, 1)[:rank], operation="add")


_TO_SHARED = f"cp.async.bulk.shared::cluster.global.{BYTES}"
_TO_PEER = "mapa.shared::cluster.u32 %r1, %s, %peer; mapa.shared::cluster.u32 %r2, %bar, %peer;"
_PAIRS = {"grid": (4, 1, 1), "cluster": (2, 1, 1)}
_SHARED_REDUCTIONS = {"add": "u32 s32 u64", "min max": "u32 s32", "inc dec": "u32", "and or xor": "b32"}
_GLOBAL_REDUCTIONS = {"add": "u32 s32 u64 f32 f64 f16 bf16", "min max": "u32 s32 u64 s64 f16 bf16"}
_GLOBAL_REDUCTIONS |= {"inc dec": "u32", "and or xor": "b32 b64"}


def _each(table):
    return [pair for names, types in table.items() for pair in itertools.product(names.split(), types.split())]


def _bulk_copies():
    for name, to, start, size in (
        ("", 16, 48, 2000),
        (" of nothing", 0, 0, 0),
        (" to 8", 8, 0, 32),
        (" from 8", 0, 8, 32),
    ):
        sized = f"mov.u32 %r1, {size}; ld.shared.u32 %r2, [%own]; setp.eq.u32 %p1, %r2, 12345; @%p1 mov.u32 %r1, 16;"
        lines = f"{sized} bar.sync 0; {expect('%r1')} @%first {_TO_SHARED} [%s+{to}], [%data+{start}], %r1, [%bar];"
        yield Case(f"bulk load{name}", lines + WAIT)
    own = "mul.lo.u32 %r1, %t, 48; cvt.u64.u32 %d1, %r1; add.u64 %d1, %d1, %data; and.b32 %r3, %t, 1;"
    own += "mad.lo.u32 %r3, %r3, 16, 16;"
    copy = f"cp.async.bulk.shared::cta.global.{BYTES}.L2::cache_hint [%own], [%d1], %r3, [%bar], %d7;"
    yield Case("bulk load by every thread", f"{own} {POLICY} {expect(3072)} {copy} {WAIT}")
    copy = "cp.async.bulk.global.shared::cta.bulk_group"
    yield Case("bulk store", f"@%first {copy} [%data+32], [%s+16], 2000; {FLUSH}")
    lines = f"{own} {POLICY} {copy}.L2::cache_hint [%d1], [%own], %r3, %d7; cp.async.bulk.commit_group;"
    yield Case("bulk store by every thread", f"{lines} cp.async.bulk.wait_group.read 0; st.shared.u32 [%own], %t;")
    for operation, type in _each(_GLOBAL_REDUCTIONS):
        noftz = ".noftz" * (operation == "add" and "16" in type)
        copy = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{operation}{noftz}.{type} [%data], [%s], 4096;"
        yield Case(f"bulk {operation}.{type}", f"@%first {copy} {FLUSH}", type=type)
    copy = "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%data], [%own], 32;"
    yield Case("bulk add by every thread", f"{copy} {FLUSH}", **_PAIRS)
    between = f"async.bulk.shared::cluster.shared::cta.{BYTES}"
    operands = f"[%r1+2048], [%s+16], 1024, [%r2]; {WAIT}"
    yield Case("bulk copy to a neighbour", f"{_TO_PEER} {expect(1024)} @%first cp.{between} {operands}", **_PAIRS)
    lines = f"mov.u32 %r1, %s; mov.u32 %r2, %bar; {expect(1024)} @%first cp.{between} {operands}"
    yield Case("bulk copy within a block", lines, **_PAIRS)
    lines = f"{_TO_PEER} {expect(64)} mad.wide.u32 %d1, %b, 64, %data; @%first {_TO_SHARED} [%r1], [%d1], 64, [%r2];"
    yield Case("bulk load to a neighbour", lines + WAIT, **_PAIRS)
    for operation, type in _each(_SHARED_REDUCTIONS):
        lines = f"{_TO_PEER} {expect(1024)} @%first cp.reduce.{between}.{operation}.{type} {operands}"
        yield Case(f"bulk {operation}.{type} to a neighbour", lines, type=type, **_PAIRS)
        lines = f"{_TO_PEER} {expect(THREADS * SIZES[type])} mad.lo.u32 %r1, %t, 32, %r1;"
        value = "%d1" if SIZES[type] == 8 else "%r3"
        lines += f"ld.shared.{type} {value}, [%own+16];"
        lines += f"red.async.relaxed.cluster.shared::cluster.{BYTES}.{operation}.{type} [%r1], {value}, [%r2]; {WAIT}"
        yield Case(f"red.async.{operation}.{type}", lines, type=type, **_PAIRS)
    for type, value, size in (("b32", "%b", 4), ("v4.u32", "{%t, %b, %rank, %t}", 16), ("v2.b64", "{%d1, %d1}", 16)):
        lines = f"{_TO_PEER} {expect(THREADS * size)} mad.lo.u32 %r1, %t, 32, %r1; cvt.u64.u32 %d1, %b;"
        yield Case(
            f"st.async.{type}",
            f"{lines} st.async.shared::cluster.{BYTES}.{type} [%r1], {value}, [%r2]; {WAIT}",
            **_PAIRS,
        )
    for mask in (15, 10, 1):
        chosen = f"mov.u16 %h, {mask}; shr.u32 %r1, {mask}, %rank; and.b32 %r1, %r1, 1; mul.lo.u32 %r1, %r1, 1024;"
        chosen += f"{expect('%r1')} setp.eq.and.u32 %p1, %rank, 1, %first; {POLICY} shl.b32 %r2, %b, 3;"
        fours = {"grid": (4, 2, 1), "cluster": (2, 2, 1)}
        copy = f"{_TO_SHARED}.multicast::cluster [%s+32], [%d1], 1024, [%bar], %h;"
        yield Case(f"bulk multicast {mask}", f"{chosen} mad.wide.u32 %d1, %b, 64, %data; @%p1 {copy} {WAIT}", **fours)
        copy = f"cp.async.bulk.tensor.2d.shared::cluster.global.tile.{BYTES}.multicast::cluster.L2::cache_hint"
        lines = f"{chosen} @%p1 {copy} [%s+1024], [%map, {{%r2, 1}}], [%bar], %h, %d7; {WAIT}"
        yield Case(f"tensor multicast {mask}", lines, tensor("u16", (80, 8), (64, 8), 128), **fours)


def _keep(*registers):
    """Each thread puts up to eight words into its part of the tile."""
    return "".join(f"mov.u32 %r8, {name}; st.shared.u32 [%own+{4 * n}], %r8;" for n, name in enumerate(registers))


_TOKEN = "shr.u64 %d2, %d1, 32;"
"""A token's low half is whatever its register held."""


def _barriers():
    def script(name, count, *steps):
        """One thread takes the steps. After each it notes the token, and which phases count as complete."""
        lines = f"@!%first bra END; mov.u64 %d1, 0; mov.u32 %r3, 0; mbarrier.init.shared.b64 [%bar+8], {count};"
        for n, step in enumerate(steps):
            lines += f"{step.replace('@', '[%bar+8]')}; {_TOKEN} st.shared.u64 [%s+{32 * n}], %d2;"
            lines += f"st.shared.u32 [%s+{32 * n + 20}], %r3;"
            for k, (test, operand) in enumerate(
                (("test_wait.parity", 0), ("test_wait.parity", 1), ("test_wait", "%d1"))
            ):
                lines += f"mbarrier.{test}.shared.b64 %p1, [%bar+8], {operand}; selp.u32 %r1, 1, 0, %p1;"
                lines += f"st.shared.u32 [%s+{32 * n + 8 + 4 * k}], %r1;"
        return Case(f"mbarrier {name}", lines + "END:")

    arrive, drop = "mbarrier.arrive.shared.b64 %d1, @", "mbarrier.arrive_drop.shared.b64 %d1, @"
    count = "; mbarrier.pending_count.b64 %r3, %d1"
    partly = "mbarrier.arrive.noComplete.shared.b64 %d1, @, "
    expects, completes = (f"mbarrier.{name}_tx.relaxed.cta.shared.b64 @, " for name in ("expect", "complete"))
    both = "mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 %d1, @, "
    yield script("phases", 2, *[arrive] * 7)
    yield script(
        "counts", 9, f"{arrive}, 4", f"{partly}2{count}", f"{partly}1{count}", f"{arrive}, 2", f"{partly}8{count}"
    )
    yield script("largest count", 2**20 - 1, f"{partly}5{count}", f"{arrive}, {2**20 - 6}", f"{partly}1{count}")
    dropping = "mbarrier.arrive_drop.noComplete.shared.b64 %d1, @, 2"
    yield script("drops", 6, drop, dropping + count, f"{arrive}, 3", arrive, f"{drop}, 2", arrive, arrive)
    yield script("bytes", 1, both + "64", completes + "16", completes + "48", both + "0", both + "8", completes + "8")
    yield script("bytes first", 2, arrive, completes + "32", expects + "16", arrive, expects + "16", arrive, arrive)
    yield script(
        "drop with bytes", 2, arrive, "mbarrier.arrive_drop.expect_tx.shared.b64 %d1, @, 4", completes + "4", arrive
    )
    yield script(
        "again", 2, arrive, arrive, "mbarrier.inval.shared.b64 @; mbarrier.init.shared.b64 @, 3", f"{arrive}, 3"
    )
    yield script("too many arrivals", 2, f"{arrive}, 3")
    yield script("arrival while bytes are pending", 1, both + "64", arrive)
    yield script("noComplete that completes", 2, partly + "2")
    yield script(
        "parity 2 and 3",
        1,
        arrive,
        *(
            f"add.u32 %r4, %t, {n}; mbarrier.test_wait.parity.shared.b64 %p2, @, %r4; selp.u32 %r3, 1, 0, %p2"
            for n in (2, 3)
        ),
    )
    for count in (1, 8, 32, 48):
        lines = f"@%first mbarrier.init.shared.b64 [%bar+8], {count}; bar.sync 0; setp.lt.u32 %p1, %t, 32;"
        lines += (
            "mov.u64 %d1, 0; @%p1 mbarrier.arrive.shared.b64 %d1, [%bar+8];"
            + _TOKEN
            + "st.shared.u64 [%own], %d2; bar.sync 0;"
        )
        lines += "mbarrier.test_wait.parity.shared.b64 %p1, [%bar+8], 0; selp.u32 %r1, 1, 0, %p1;"
        lines += "st.shared.u32 [%own+8], %r1;"
        yield Case(f"mbarrier a warp arrives where {count} are expected", lines)
    start = "@%first mbarrier.inval.shared.b64 [%bar]; @%first mbarrier.init.shared.b64 [%bar], 128; bar.sync 0;"
    copy = f"{start} mad.wide.u32 %d1, %t, 64, %data; cp.async.cg.shared.global [%own], [%d1], 16;"
    yield Case("cp.async.mbarrier.arrive.noinc", f"{copy} cp.async.mbarrier.arrive.noinc.shared.b64 [%bar]; {WAIT}")
    lines = f"{copy} cvt.u64.u32 %d2, %bar; cvta.shared.u64 %d2, %d2; cp.async.mbarrier.arrive.b64 [%d2];"
    lines += "mbarrier.arrive.b64 %d3, [%d2]; TRY: mbarrier.try_wait.b64 %p1, [%d2], %d3, 1000; @!%p1 bra TRY;"
    yield Case("cp.async.mbarrier.arrive", lines)
    lines = f"{_TO_PEER} @%first mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64 [%r2], 8;"
    lines += "@%first mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%r2], 8;"
    lines += "@%first st.shared::cluster.u32 [%r1], %b;"
    lines += "@%first mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r2];"
    yield Case(
        "mbarrier of a neighbour", f"{lines} {WAIT} ld.shared.u32 %r1, [%s]; st.shared.u32 [%own+4], %r1;", **_PAIRS
    )


def _clusters():
    shapes = {
        "none": {"grid": (3, 2, 1)},
        "of one": {"grid": (2, 1, 1), "cluster": (1, 1, 1)},
        "2x2x1": {"grid": (4, 4, 2), "cluster": (2, 2, 1)},
        "1x3x2": {"grid": (2, 3, 4), "cluster": (1, 3, 2)},
        "required": {"grid": (4, 2, 1), "directives": ".explicitcluster .reqnctapercluster 2, 2, 1"},
    }
    for name, shape in shapes.items():
        for family in ("clusterid", "cluster_ctaid"):
            count = family.replace("clusterid", "nclusterid").replace("_ctaid", "_nctaid")
            lines = "mov.pred %p1, %is_explicit_cluster; selp.u32 %r1, 1, 0, %p1;"
            last = ("%cluster_ctarank", "%cluster_nctarank") if family == "clusterid" else ("%r1",)
            kept = _keep(*(f"%{register}.{axis}" for register in (family, count) for axis in "xyz"), *last)
            yield Case(f"cluster {name}: {family}", lines + kept, **shape)
    ring = "add.u32 %r1, %rank, %t; mov.u32 %r2, %cluster_nctarank; rem.u32 %r1, %r1, %r2;"
    generic = f"{ring} cvt.u64.u32 %d1, %own; cvta.shared.u64 %d1, %d1; mapa.u64 %d2, %d1, %r1;"
    sync = "barrier.cluster.arrive.release.aligned; barrier.cluster.wait.acquire.aligned;"
    for name in ("2x2x1", "1x3x2", "of one"):
        lines = f"{ring} mapa.shared::cluster.u32 %r3, %own, %r1; ld.shared::cluster.v2.u32 {{%r4, %r5}}, [%r3]; {sync}"
        yield Case(
            f"cluster {name}: loads and stores",
            f"{lines} st.shared::cluster.v2.u32 [%r3+8], {{%r4, %b}}; st.shared.u32 [%own], %r5;",
            **shapes[name],
        )
        lines = (
            f"{generic} ld.u32 %r4, [%d2]; fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
        )
        lines += "st.u32 [%d2], %b; st.u32 [%d1+4], %r4; mapa.shared::cluster.u32 %r3, %s, %r1;"
        lines += "atom.relaxed.cluster.shared::cluster.add.u32 %r5, [%r3+8], %t; red.max.u32 [%d2+12], %r4;"
        yield Case(f"cluster {name}: generic addresses and atomics", lines, **shapes[name])
    lines = f"{generic} getctarank.u64 %r2, %d2; getctarank.u64 %r3, %d1; getctarank.shared::cluster.u32 %r4, %own;"
    for register, space, address in (
        ("%r5", "shared::cta", "%d2"),
        ("%r6", "shared::cluster", "%d2"),
        ("%r7", "global", "%d2"),
    ):
        lines += f"isspacep.{space} %p1, {address}; selp.u32 {register}, 1, 0, %p1;"
    lines += "cvta.to.shared::cluster.u64 %d3, %d2; getctarank.shared::cluster.u64 %r1, %d3;"
    yield Case("cluster ranks of addresses", lines + _keep(*(f"%r{n}" for n in range(1, 8))), **shapes["2x2x1"])
    yield Case(
        "cluster rank too large", "mapa.shared::cluster.u32 %r1, %own, 2; st.shared::cluster.u32 [%r1], 1;", **_PAIRS
    )
    lines = "mapa.shared::cluster.u32 %r1, %own, %peer; ld.shared.u32 %r2, [%r1]; st.shared.u32 [%own+4], %r2;"
    yield Case("cluster address in a plain shared load", lines, **_PAIRS)
    yield Case("cluster barrier of a lone block", sync + _keep("%t"))


def _maps_on_the_device():
    fetch = "setp.lt.u32 %p1, %t, 32; mad.wide.u32 %d1, %t, 4, %map; mad.lo.u32 %r1, %t, 4, %s;"
    fetch += "@%p1 ld.u32 %r2, [%d1]; @%p1 st.shared.u32 [%r1], %r2; bar.sync 0;"
    change = "@%first tensormap.replace.tile.{}.shared::cta.b1024.{} [%s], {};"
    fields = [("rank", "b32", rank) for rank in (0, 4)]
    fields += [("elemtype", "b32", n) for n in range(13)] + [("swizzle_mode", "b32", n) for n in range(4)]
    fields += [("interleave_layout", "b32", n) for n in range(3)] + [("fill_mode", "b32", 1)]
    for field, value in (("box_dim", 256), ("global_dim", 70000), ("element_stride", 8), ("global_stride", 2**39 + 48)):
        type = "b64" if field == "global_stride" else "b32"
        fields += [(field, type, f"{axis}, {value - 16 * axis * (value > 8)}") for axis in range(5 - (type == "b64"))]
    for field in fields:
        yield Case(
            f"replace {field[0]} {field[2]}",
            fetch + change.format("global_address", "b64", 4096) + change.format(*field),
        )
    made = [("global_address", "b64", "%data"), ("rank", "b32", 1), ("elemtype", "b32", 6), ("swizzle_mode", "b32", 2)]
    made += [("global_stride", "b64", "0, 160"), ("interleave_layout", "b32", 0), ("fill_mode", "b32", 1)]
    for axis, (box, extent) in enumerate(((32, 70), (8, 9))):
        made += [
            (field, "b32", f"{axis}, {n}")
            for field, n in (("box_dim", box), ("global_dim", extent), ("element_stride", 1))
        ]
    use = "add.u64 %d2, %data, 16384;"
    use += (
        "@%p1 tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%d2], [%s], 128;"
    )
    copy = f"@%first fence.proxy.tensormap::generic.acquire.gpu [%d2], 128; {expect(512)}"
    copy += f"@%first cp.async.bulk.tensor.2d.shared::cta.global.{BYTES} [%s+1024], [%d2, {{48, 3}}], [%bar]; {WAIT}"
    copy += "bar.sync 0; @%first st.shared.u64 [%s], 0; @%first st.global.u64 [%d2], 0;"
    zero = "setp.lt.u32 %p1, %t, 32; mad.lo.u32 %r1, %t, 4, %s; @%p1 st.shared.u32 [%r1], 0; bar.sync 0;"
    yield Case(
        "a map made from zeros", zero + "".join(change.format(*field) for field in made) + f"bar.sync 0; {use} {copy}"
    )
    lines = f"{fetch} {use} bar.sync 0; @%first tensormap.replace.tile.box_dim.global.b1024.b32 [%d2], 1, 16;"
    yield Case(
        "a map changed in global memory",
        f"{lines} fence.proxy.tensormap::generic.release.gpu; {copy}",
        tensor("u32", (64, 30), (8, 4)),
    )


def _without_results():
    lines = "createpolicy.range.global.L2::evict_last.L2::evict_first.b64 %d1, [%data], 256, 512;"
    lines += f"createpolicy.cvt.L2.b64 %d2, %d1; {POLICY} prefetch.tensormap [%map]; prefetch.param.tensormap [map];"
    lines += "cp.async.bulk.prefetch.L2.global.L2::cache_hint [%data], 64, %d7;"
    lines += "applypriority.global.L2::evict_normal [%data], 128;"
    lines += "cp.async.bulk.prefetch.tensor.2d.L2.global.tile [%map, {0, 0}]; griddepcontrol.wait;"
    lines += "griddepcontrol.launch_dependents;"
    lines += "fence.proxy.alias; fence.proxy.async.global; fence.proxy.async.shared::cluster;"
    lines += "fence.mbarrier_init.release.cluster;"
    lines += "fence.acquire.sync_restrict::shared::cluster.cluster; fence.release.sync_restrict::shared::cta.cluster;"
    lines += "fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster; fence.sc.cluster;"
    lines += "ld.global.L2::cache_hint.u32 %r1, [%data], %d1; ld.relaxed.cluster.global.u32 %r2, [%data+4];"
    lines += "@%first red.global.add.L2::cache_hint.u32 [%data+8], %r1, %d7;"
    yield Case("hints and fences", lines + _keep("%r1", "%r2"))
    lines = "setmaxnreg.dec.sync.aligned.u32 40; bar.sync 0; setmaxnreg.inc.sync.aligned.u32 64;"
    yield Case("setmaxnreg", lines + _keep("%t"), directives=".maxntid 128 .maxnreg 64")
    yield Case(
        "addresses of shared arrays", "and.b32 %r1, %s, 0x3FFFF; and.b32 %r2, %bar, 0x3FFFF;" + _keep("%r1", "%r2")
    )


CASES = {
    case.name: case
    for cases in (
        *(_tensor_copies(load), _tensor_copies(store), _tensor_reductions(), _bulk_copies()),
        *(_barriers(), _clusters(), _maps_on_the_device(), _without_results()),
    )
    for case in cases
}


def encodings():
    """Arguments for `cuTensorMapEncodeTiled`, most of them with one at or beyond its limit. `offset` is the address."""
    random = np.random.RandomState(0)

    def pick(*choices):
        return choices[random.randint(len(choices))]

    odd = {
        "dims": (0, 1, 2**32, 2**32 + 1),
        "strides": (0, 8, 16, 48, 2**36 + 32, 2**40 - 32, 2**40),
        "box": (0, 1, 3, 24, 128, 256, 257),
        "steps": (0, 2, 8, 9),
        "type": (13, 14, 15, 16),
        "interleave": (1, 2, 2, 3),
        "swizzle": (1, 2, 3, 4, 7),
        "promotion": (4,),
        "fill": (1, 1, 2),
        "offset": (0, 2**40 + 8, 2**40 + 16, 2**56, 2**57),
    }
    for _ in range(1200):
        rank, type = pick(1, 2, 2, 3, 3, 4, 5, 5), pick(*TYPES)
        dims = tuple(pick(1, 5, 32, 64, 256, 1000, 4096) for _ in range(rank))
        box = (pick(16, 32, 32, 64) // SIZES[type], *(pick(1, 2, 7, 8, 32) for _ in range(rank - 1)))
        map = tensor(type, dims, box, pick(0, 0, 32, 64, 128), promotion=pick(0, 1, 2, 3), offset=2**40)
        for field in [pick(*odd) for _ in range(pick(0, 1, 1, 2))]:
            value, old = pick(*odd[field]), getattr(map, field)
            if isinstance(old, tuple):
                axis = random.randint(max(len(old), 1))
                value = tuple(value if index == axis else item for index, item in enumerate(old))
            map = replace(map, **{field: value})
        yield map
    for rank in (0, 6):
        yield Map(2, (8,) * rank, (64,) * max(rank - 1, 0), (4,) * rank, (1,) * rank, offset=2**40)
    for rows, stride in itertools.product((127, 128, 129, 255, 256, 257), (512, 1024, 2048)):
        yield Map(0, (512, rows), (stride,), (16, 1), (1, 1), offset=2**40)
    for rows in (224, 225, 227, 228, 229, 232, 233, 256):
        yield Map(2, (4096, 4096), (16384,), (256, rows), (1, 1), offset=2**40)
