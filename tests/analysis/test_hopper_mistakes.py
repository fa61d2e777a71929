"""Each mistake with mbarriers, bulk copies and clusters is found, and its repaired twin is silent.

The kernels are correct as written. A mistake is an edit of one.
"""

import numpy as np
import pytest

import gpusim
from gpusim import cuda

BYTES = "mbarrier::complete_tx::bytes"
HEAD = """.version 8.7
.target sm_90a
.address_size 64
.visible .entry k(.param .u64 x, .param .u64 out) {directives} {{
.shared .align 1024 .b8 tile[8192]; .shared .align 8 .b64 full[2], empty[2]; .shared .b32 flag;
.reg .b32 %t, %b, %i, %stage, %parity, %tile, %full, %empty, %own, %peer, %sum, %r<5>;
.reg .b64 %x, %out, %at, %d<4>; .reg .pred %first, %p<4>; .reg .f32 %f<4>;
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; setp.eq.u32 %first, %t, 0; mov.u32 %sum, 0; mov.u32 %i, 0;
ld.param.u64 %x, [x]; ld.param.u64 %out, [out]; mov.u32 %tile, tile; mad.lo.u32 %own, %t, 4, %tile;
mov.u32 %peer, %cluster_ctarank; xor.b32 %peer, %peer, 1;
mad.wide.u32 %out, %b, 1024, %out; mad.wide.u32 %at, %t, 4, %out;
"""


def wait(barrier, parity, name, order=""):
    return f"{name}: mbarrier.try_wait.parity{order}.shared.b64 %p1, [{barrier}], {parity}; @!%p1 bra {name};"


def stage(trips):
    """The start of a loop's trip: which of the two stages it uses, and in which phase."""
    return f"""setp.ge.u32 %p1, %i, {trips}; @%p1 bra DONE; and.b32 %stage, %i, 1; bfe.u32 %parity, %i, 1, 1;
        mov.u32 %full, full; mad.lo.u32 %full, %stage, 8, %full; mov.u32 %empty, empty;
        mad.lo.u32 %empty, %stage, 8, %empty; mov.u32 %tile, tile; mad.lo.u32 %tile, %stage, 4096, %tile;"""


def pipeline(arrivals, sync, copy, consume):
    """Thread 128 fills two stages in turn, and the first warpgroup uses them."""
    return f"""@%first mbarrier.init.shared.b64 [full], 1; @%first mbarrier.init.shared.b64 [full+8], 1;
    @%first mbarrier.init.shared.b64 [empty], {arrivals}; @%first mbarrier.init.shared.b64 [empty+8], {arrivals};
    {sync}
    setp.lt.u32 %p1, %t, 128; @%p1 bra CONSUME; setp.ne.u32 %p1, %t, 128; @%p1 bra DONE;
    PRODUCE: {stage(6)} xor.b32 %r1, %parity, 1;
    {wait("%empty", "%r1", "EMPTY")}
    mbarrier.arrive.expect_tx.shared.b64 _, [%full], 4096; mad.wide.u32 %d1, %i, 4096, %x;
    {copy}
    add.u32 %i, %i, 1; bra PRODUCE;
    CONSUME: {stage(6)}
    {wait("%full", "%parity", "FULL")}
    {consume}
    add.u32 %i, %i, 1; bra CONSUME;
    DONE: st.global.u32 [%at], %sum;"""


LOAD = f"cp.async.bulk.shared::cluster.global.{BYTES}"
FILL = f"{LOAD} [%tile], [%d1], 4096, [%full];"
READ = "mad.lo.u32 %r1, %t, 32, %tile; ld.shared.u32 %r1, [%r1]; add.u32 %sum, %sum, %r1;"
RELEASE = "mbarrier.arrive.shared.b64 _, [%empty];"
MMA = """bfe.u32 %r1, %tile, 4, 14; cvt.u64.u32 %d1, %r1; or.b64 %d1, %d1, 0x1000080000; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %d1, %d1, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;"""
MMA_WAIT = "wgmma.wait_group.sync.aligned 0;"
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
RELAXED_SYNC = "fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
MULTICAST = f"setp.eq.u32 %p2, %peer, 1; @%p2 {LOAD}.multicast::cluster [%tile], [%d1], 4096, [%full], 3;"
TO_PEER = "mapa.shared::cluster.u32 %r2, %empty, %peer; mbarrier.arrive.shared::cluster.b64 _, [%r2];"
FENCE = "fence.proxy.async.shared::cta;"
STORE = "@%first cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 512; cp.async.bulk.commit_group;"
ONCE = "@%first mbarrier.init.shared.b64 [full], {}; bar.sync 0;"
FETCH = f"@%first mbarrier.arrive.expect_tx.shared.b64 _, [full], 512; @%first {LOAD} [tile], [%x], 512, [full];"
MIRRORED = "xor.b32 %r1, %own, 508; ld.shared.u32 %r1, [%r1]; st.global.u32 [%at], %r1;"
NEIGHBOUR = "mapa.shared::cluster.u32 %r2, %own, %peer;"

# Each kernel's lines, threads and cluster.
KERNELS = {
    "pipeline": (pipeline(128, "bar.sync 0;", FILL, READ + RELEASE), 160, 1),
    "mma pipeline": (pipeline(1, "bar.sync 0;", FILL, f"{MMA} {MMA_WAIT} @%first {RELEASE}"), 160, 1),
    "multicast": (pipeline(256, RELAXED_SYNC, MULTICAST, READ + RELEASE + TO_PEER) + CLUSTER_SYNC, 160, 2),
    "load": (f"{ONCE.format(1)} {FETCH} {wait('full', 0, 'W')} {MIRRORED}", 128, 1),
    "store": (
        f"""AGAIN: add.u32 %r1, %t, %i; st.shared.u32 [%own], %r1;
        {FENCE} bar.sync 0;
        {STORE}
        cp.async.bulk.wait_group.read 0; bar.sync 1;
        add.u64 %out, %out, 512; add.u32 %i, %i, 1; setp.lt.u32 %p1, %i, 2; @%p1 bra AGAIN;""",
        128,
        1,
    ),
    "store and read back": (
        f"""st.shared.u32 [%own], %t; {FENCE} bar.sync 0; {STORE}
        cp.async.bulk.wait_group 0; bar.sync 0;
        ld.global.u32 %r1, [%at]; st.global.u32 [%at+512], %r1;""",
        128,
        1,
    ),
    "mma on stored tile": (
        f"""mad.lo.u32 %r1, %t, 16, %tile; st.shared.v4.u32 [%r1], {{%t, %t, %t, %t}};
        {FENCE} bar.sync 0;
        {MMA} {MMA_WAIT} st.global.f32 [%at], %f0;""",
        128,
        1,
    ),
    "load of stored data": (
        f"""{ONCE.format(1)} mov.u64 %x, %out; st.global.u32 [%at], %t; fence.proxy.async.global; bar.sync 0;
        {FETCH} {wait("full", 0, "W")} ld.shared.u32 %r1, [%own]; st.global.u32 [%at+512], %r1;""",
        128,
        1,
    ),
    "handover": (
        f"""{ONCE.format(128)} st.shared.u32 [%own], %t;
        mbarrier.arrive.release.cta.shared.b64 _, [full];
        {wait("full", 0, "W", ".acquire.cta")} {MIRRORED}""",
        128,
        1,
    ),
    "cp.async": (
        f"""{ONCE.format(128)} mad.wide.u32 %d1, %t, 4, %x; cp.async.ca.shared.global [%own], [%d1], 4;
        cp.async.mbarrier.arrive.shared.b64 [full]; mbarrier.arrive.shared.b64 _, [full];
        {wait("full", 0, "W")} {MIRRORED}""",
        128,
        1,
    ),
    "exchange": (
        f"""st.shared.u32 [%own], %b; {CLUSTER_SYNC}
        {NEIGHBOUR} ld.shared::cluster.u32 %r1, [%r2]; st.global.u32 [%at], %r1;
        barrier.cluster.arrive.relaxed; barrier.cluster.wait.aligned;""",
        64,
        2,
    ),
    "send": (
        f"""{ONCE.format(1)} {CLUSTER_SYNC} {NEIGHBOUR} mapa.shared::cluster.u32 %r3, full, %peer;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [full], 512;
        st.async.shared::cluster.{BYTES}.u32 [%r2], %b, [%r3];
        {wait("full", 0, "W")} {MIRRORED}""",
        128,
        2,
    ),
    "mbarrier, then flag": (
        f"""@%first st.shared.u32 [flag], 0; {ONCE.format(1)} {FETCH}
        @!%first bra SPIN; {wait("full", 0, "W")} st.release.cta.shared.u32 [flag], 1;
        SPIN: ld.acquire.cta.shared.u32 %r1, [flag]; setp.eq.u32 %p1, %r1, 0; @%p1 bra SPIN;
        {MIRRORED}""",
        128,
        1,
    ),
    "cluster, then flag": (
        f"""st.global.u32 [%at], %t; {CLUSTER_SYNC} setp.eq.and.u32 %p2, %b, 0, %first;
        @%p2 st.release.gpu.global.u32 [%x], -1; setp.ne.u32 %p1, %b, 3; @%p1 ret;
        SPIN: ld.acquire.gpu.global.u32 %r1, [%x]; setp.ne.u32 %p1, %r1, -1; @%p1 bra SPIN;
        ld.global.u32 %r1, [%at+-2048]; st.global.u32 [%at], %r1;""",
        64,
        2,
    ),
    "registers": (
        """setp.lt.u32 %p1, %t, 128; @%p1 setmaxnreg.dec.sync.aligned.u32 24;
        @!%p1 setmaxnreg.inc.sync.aligned.u32 240; bar.sync 0; st.global.u32 [%out], 1;""",
        384,
        1,
    ),
}


def launch(folder, name, *edits):
    lines, threads, cluster = KERNELS[name]
    for old, new in zip(edits[::2], edits[1::2]):
        assert old in lines
        lines = lines.replace(old, new)
    (folder / "k.ptx").write_text(f"{HEAD.format(directives=f'.maxntid {threads}')}{lines}\nret;\n}}", encoding="utf-8")
    x, out = np.arange(6 * 1024, dtype=np.int32), np.zeros((4, 256), np.int32)
    return gpusim.load(folder / "k.ptx")["k"][4, threads, 0, 0, cluster].bind(x, out)


@pytest.mark.parametrize("name", KERNELS)
def test_the_correct_kernel_is_silent(name, tmp_path):
    assert gpusim.check(launch(tmp_path, name)) == []


@pytest.mark.parametrize("name", ["pipeline", "multicast"])
def test_a_pipeline_sums_its_tiles(name, tmp_path):
    sums = np.arange(6 * 1024).reshape(6, 128, 8)[:, :, 0].sum(axis=0)
    assert (launch(tmp_path, name).run()["out"][:, :128] == sums).all()


STILL_WRITING, STILL_READING = "read while a copy may still be writing", "overwritten while a {} may still be reading"
UNFENCED = "used by a {} with no proxy fence"
MISTAKES = {
    "a tile is read before its phase": ("load", (wait("full", 0, "W"), ""), "race", STILL_WRITING),
    "a block's barrier stands for the phase": ("load", (wait("full", 0, "W"), "bar.sync 0;"), "race", STILL_WRITING),
    "only one thread waits": ("load", ("W: ", "@!%first bra GO; W: ", "bra W;", "bra W; GO:"), "race", STILL_WRITING),
    "the parity is that of the phase before": ("load", ("[full], 0;", "[full], 1;"), "race", STILL_WRITING),
    "no bytes are announced": ("load", ("_, [full], 512", "_, [full], 0"), "race", STILL_WRITING),
    "the wait is relaxed": ("load", ("parity.shared", "parity.relaxed.cta.shared"), "race", STILL_WRITING),
    "a stage is freed before it is read": ("pipeline", (READ + RELEASE, RELEASE + READ), "race", "that overwrites it"),
    "one thread frees what all read": (
        "pipeline",
        (RELEASE, f"@%first {RELEASE}", "], 128;", "], 1;"),
        "race",
        "that overwrites it",
    ),
    "a stage is freed before its wgmma ends": (
        "mma pipeline",
        (f"{MMA_WAIT} @%first {RELEASE}", f"@%first {RELEASE} {MMA_WAIT}"),
        "race",
        STILL_READING.format("`wgmma`"),
    ),
    "the wait leaves the newest wgmma running": (
        "mma pipeline",
        (MMA_WAIT, MMA_WAIT.replace("0", "1")),
        "race",
        STILL_READING.format("`wgmma`"),
    ),
    "a multicast waits only for its own block": (
        "multicast",
        (TO_PEER, "", "], 256;", "], 128;"),
        "race",
        "that overwrites it",
    ),
    "a tile is overwritten under a store": (
        "store",
        ("cp.async.bulk.wait_group.read 0;", ""),
        "race",
        STILL_READING.format("copy"),
    ),
    "only the storing thread knows it is over": ("store", ("bar.sync 1;", ""), "race", STILL_READING.format("copy")),
    "the store is not committed": ("store", ("cp.async.bulk.commit_group;", ""), "race", STILL_READING.format("copy")),
    "a store starts before the tile is written": ("store", ("bar.sync 0;", ""), "race", "before a copy that reads it"),
    "only a store's reads are awaited": ("store and read back", ("group 0", "group.read 0"), "race", STILL_WRITING),
    "no fence before a store": ("store", (FENCE, ""), "missing-fence", UNFENCED.format("copy")),
    "no fence before a wgmma": ("mma on stored tile", (FENCE, ""), "missing-fence", UNFENCED.format("`wgmma`")),
    "only one writer fences": ("store", (FENCE, f"@%first {FENCE}"), "missing-fence", UNFENCED.format("copy")),
    "the fence comes before the stores": (
        "mma on stored tile",
        (FENCE, "", "st.shared.v4", f"{FENCE} st.shared.v4"),
        "missing-fence",
        UNFENCED.format("`wgmma`"),
    ),
    "the fence is for the other space": (
        "load of stored data",
        ("fence.proxy.async.global;", FENCE),
        "missing-fence",
        UNFENCED.format("copy"),
    ),
    "too many bytes are announced": ("load", ("_, [full], 512", "_, [full], 528"), "deadlock", "waits for 16 bytes"),
    "too few bytes are announced": ("load", ("_, [full], 512", "_, [full], 128"), "deadlock", "384 bytes more than"),
    "the count is too high": ("pipeline", ("], 128;", "], 160;"), "deadlock", "waits for 32 of 160 arrivals"),
    "the producer starts with the wrong parity": (
        "pipeline",
        ("xor.b32 %r1, %parity, 1;", "mov.u32 %r1, %parity;"),
        "deadlock",
        "`empty[0]` is in phase 0 (parity 0), and still waits for 128 of 128 arrivals",
    ),
    "a multicast leaves a block out": (
        "multicast",
        ("[%full], 3;", "[%full], 1;"),
        "deadlock",
        "4,096 bytes, in block 1",
    ),
    "the count is too low": ("handover", ("], 128;", "], 8;"), "bad-mbarrier", "does not need so many arrivals"),
    "nobody initialises it": ("load", (ONCE.format(1), ""), "bad-mbarrier", "is not initialised"),
    "it is overwritten": ("load", ("bar.sync 0;", "st.shared.u64 [full], 0;"), "bad-mbarrier", "has overwritten"),
    "no barrier follows init": ("load", ("bar.sync 0;", ""), "race", "one thread initialises"),
    "init is not fenced": ("multicast", ("fence.mbarrier_init.release.cluster;", ""), "race", "one thread initialises"),
    "the arrival is relaxed": ("handover", ("arrive.release", "arrive.relaxed"), "race", "written and read"),
    "cp.async does not arrive": (
        "cp.async",
        ("cp.async.mbarrier.arrive.shared.b64 [full];", ""),
        "undefined-value",
        "",
    ),
    "a block leaves while it is read": (
        "exchange",
        ("barrier.cluster.arrive.relaxed; barrier.cluster.wait.aligned;", ""),
        "exited-block",
        "reads `tile` of block 1, which may have exited by then",
    ),
    "a block arrives, but leaves without waiting": (
        "exchange",
        ("barrier.cluster.wait.aligned;", ""),
        "exited-block",
        "",
    ),
    "a block has left when it is read": (
        "exchange",
        (NEIGHBOUR, f"setp.eq.u32 %p1, %peer, 0; @%p1 exit; {NEIGHBOUR}"),
        "exited-block",
        "which has exited",
    ),
    "a block leaves before bytes reach it": (
        "send",
        (wait("full", 0, "W") + " " + MIRRORED, ""),
        "exited-block",
        "sends",
    ),
    "a block's barrier stands for the cluster's": (
        "exchange",
        (CLUSTER_SYNC, "bar.sync 0;"),
        "race",
        "between the blocks",
    ),
    "a neighbour may not have started": ("send", (CLUSTER_SYNC, ""), "undefined-behaviour", "may not have started"),
    "the cluster's barrier is relaxed": ("exchange", ("arrive;", "arrive.relaxed;"), "race", "between the blocks"),
    "a rank is too large": ("exchange", ("%own, %peer", "%own, 2"), "out-of-bounds", "ranks 0 to 1"),
    "a wait has no arrival": ("exchange", ("barrier.cluster.arrive;", ""), "deadlock", "without having arrived"),
    "the flag is set before the wait": (
        "mbarrier, then flag",
        ("W: ", "st.release.cta.shared.u32 [flag], 1; W: ", "bra W; st.release.cta.shared.u32 [flag], 1;", "bra W;"),
        "race",
        STILL_WRITING,
    ),
    "a flag speaks for a block that it has not met": ("cluster, then flag", (CLUSTER_SYNC, "bar.sync 0;"), "race", ""),
    "a flag has the cluster's scope": ("cluster, then flag", ("release.gpu", "release.cluster"), "race", ""),
    "the registers do not add up": ("registers", ("u32 24;", "u32 40;"), "deadlock", "waiting for 240 registers"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_mistake_is_found(mistake, tmp_path):
    name, edits, kind, words = MISTAKES[mistake]
    findings = gpusim.check(launch(tmp_path, name, *edits))
    assert any(finding.kind == kind and words in str(finding) for finding in findings), "\n".join(map(str, findings))


OTHER_WAYS = {
    "the issuer fences after the barrier": ("store", (f"{FENCE} bar.sync 0;", f"bar.sync 0; @%first {FENCE}")),
    "a third thread fences": (
        "store",
        (f"{FENCE} bar.sync 0;", f"bar.sync 0; setp.eq.u32 %p2, %t, 77; @%p2 {FENCE} bar.sync 2;"),
    ),
    "one thread waits and tells the block": (
        "load",
        ("W: ", "@!%first bra GO; W: ", "bra W;", "bra W; GO: bar.sync 0;"),
    ),
    "a lane waits and tells its warp": (
        "load",
        ("W: ", "elect.sync _|%p2, -1; @!%p2 bra GO; W: ", "bra W;", "bra W; GO: bar.warp.sync -1;"),
    ),
    "a lane arrives for its warp": (
        "pipeline",
        (RELEASE, f"bar.warp.sync -1; elect.sync _|%p2, -1; @%p2 {RELEASE}", "], 128;", "], 4;"),
    ),
    "the wait only tests": ("pipeline", ("try_wait", "test_wait")),
    "fences make relaxed forms order": (
        "handover",
        (
            "mbarrier.arrive.release",
            "fence.cta; mbarrier.arrive.relaxed",
            ".acquire",
            ".relaxed",
            "W;",
            "W; fence.cta;",
        ),
    ),
}


@pytest.mark.parametrize("way", OTHER_WAYS)
def test_another_correct_way_is_silent(way, tmp_path):
    name, edits = OTHER_WAYS[way]
    assert gpusim.check(launch(tmp_path, name, *edits)) == []


def test_a_kernel_that_does_not_wait_reads_the_old_bytes(tmp_path):
    with gpusim.options(check=False):
        assert not launch(tmp_path, "load", wait("full", 0, "W"), "").run()["out"].any()
        assert launch(tmp_path, "load").run()["out"][0, :3].tolist() == [127, 126, 125]


def test_a_store_that_nobody_waits_for_is_a_hint(tmp_path):
    def kinds(*edits):
        return {
            finding.kind for finding in gpusim.check(launch(tmp_path, "store", "%i, 2;", "%i, 1;", *edits), hints=True)
        }

    assert kinds("cp.async.bulk.wait_group.read 0;", "") - kinds() == {"copy-in-flight"}


def test_a_store_of_a_tile_that_was_not_written_is_found(tmp_path):
    [finding] = gpusim.check(launch(tmp_path, "store", "[tile], 512", "[tile+16], 512"))
    assert (finding.kind, finding.message) == (
        "undefined-value",
        "`tile[512]` is read before anything is written to it",
    )


COPY_THROUGH_MAPS = f""".version 8.7
.target sm_90a
.address_size 64
.visible .entry k(.param .align 64 .b8 source[128], .param .u64 target, .param .u32 column, .param .u32 row) {{
.shared .align 1024 .b8 tile[1024]; .shared .align 8 .b64 full; .reg .b64 %d<3>; .reg .b32 %x, %y; .reg .pred %p1;
mov.u64 %d1, source; cvta.param.u64 %d1, %d1; ld.param.u64 %d2, [target];
ld.param.u32 %x, [column]; ld.param.u32 %y, [row];
mbarrier.init.shared.b64 [full], 1; mbarrier.arrive.expect_tx.shared.b64 _, [full], 1024;
cp.async.bulk.tensor.2d.shared::cta.global.{BYTES} [tile], [%d1, {{%x, %y}}], [full];
{wait("full", 0, "W")}
tensormap.replace.tile.global_dim.global.b1024.b32 [%d2], 1, 7;
fence.proxy.tensormap::generic.release.gpu; fence.proxy.tensormap::generic.acquire.gpu [%d2], 128;
cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%d2, {{0, 0}}], [tile];
cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; ret;
}}"""


def copy_box(folder, source, column, row, edit=("", ""), **options):
    """Copies an 8 by 32 box into a new array, by a map that the kernel cuts to 7 rows."""
    (folder / "k.ptx").write_text(COPY_THROUGH_MAPS.replace(*edit), encoding="utf-8")
    target = np.zeros((8, 32), np.float32)
    maps = [cuda.tensor_map(source, (8, 32), swizzle=128, **options), cuda.tensor_map(target, (8, 32), swizzle=128)]
    gpusim.load(folder / "k.ptx")["k"][1, 1](maps[0], cuda.to_device(maps[1].reshape(1)), column, row)
    return target


def test_maps_from_python_copy_a_box_of_a_slice(tmp_path):
    source = np.arange(4000, dtype=np.float32).reshape(40, 100)[3:20, 4:54]
    expected = np.pad(source, ((0, 8), (0, 32)), constant_values=np.nan)[12:20, 24:56]
    expected[7] = 0
    assert np.array_equal(copy_box(tmp_path, source, 24, 12, fill=np.nan), expected, equal_nan=True)


def test_a_changed_map_needs_its_fence(tmp_path):
    with pytest.warns(gpusim.KernelWarning, match="tensor map that is changed, and then used with no proxy fence"):
        copy_box(
            tmp_path, np.ones((8, 32), np.float32), 0, 0, ("fence.proxy.tensormap::generic.acquire.gpu [%d2], 128;", "")
        )


@pytest.mark.parametrize(
    ("column", "edit", "words"),
    [
        (1, ("", ""), "a multiple of 4"),
        (0, ("[tile], [%d1", "[tile+16], [%d1"), "not 128-byte aligned"),
        (0, ("tile[1024]", "tile[512]"), "but `tile` has 512 elements"),
        (0, ("[%d2], 1, 7", "[%d2], 0, 64; tensormap.replace.tile.rank.global.b1024.b32 [%d2], 2"), "2 coordinates"),
        (0, ("[%d2, {0, 0}]", "[%d2, {0, -1}]"), "only a load may have negative"),
        (0, ("global_dim.global.b1024.b32 [%d2], 1, 7", "global_stride.global.b1024.b64 [%d2], 0, 256"), "writes `"),
    ],
)
def test_a_bad_tensor_copy_is_a_fault(column, edit, words, tmp_path):
    with pytest.raises(gpusim.KernelError, match=words):
        copy_box(tmp_path, np.ones((8, 32), np.float32), column, 0, edit)


@pytest.mark.parametrize(
    ("array", "box", "options", "words"),
    [
        (np.zeros((8, 30), np.float32), (8, 8), {}, "stride of 120 bytes"),
        (np.zeros((8, 64), np.float32), (8, 64), {"swizzle": 128}, "its swizzle spans 128"),
        (np.zeros((8, 64), np.float32), (8,), {}, "an extent for each axis"),
        (np.zeros((8, 64), np.float32), 8, {}, "a whole number for each axis"),
        (np.zeros((8, 64), np.float32).T, (8, 8), {}, "last axis is contiguous"),
        (np.zeros((8, 64), np.int32), (8, 8), {"fill": np.nan}, "no NaN"),
        (np.zeros((8, 64), np.int32), (8, 8), {"swizzle": 3}, "`swizzle` is 0, 32"),
    ],
)
def test_a_bad_map_is_refused(array, box, options, words):
    with pytest.raises(gpusim.ArgumentError, match=words):
        cuda.tensor_map(array, box, **options)


@pytest.mark.parametrize(("cluster", "words"), [(3, "whole clusters"), (0, "1 to 16 blocks"), ((4, 5), "1 to 16")])
def test_a_bad_cluster_is_refused(cluster, words, tmp_path):
    launch(tmp_path, "load")
    with pytest.raises(gpusim.InputError, match=words):
        gpusim.load(tmp_path / "k.ptx")["k"][(4, 5), 128, 0, 0, cluster](np.zeros(1), np.zeros(1))


def test_an_arrival_that_a_neighbour_does_not_wait_for_is_a_hint(tmp_path):
    def kinds(*edits):
        return [finding.kind for finding in gpusim.check(launch(tmp_path, "multicast", *edits), hints=True)]

    tail = f"{wait('empty', 0, 'TAIL0')} {wait('empty+8', 0, 'TAIL1')}"
    assert kinds() == []
    assert kinds(f"%sum;{CLUSTER_SYNC}", "%sum;") == ["late-arrival"]
    assert kinds(f"%sum;{CLUSTER_SYNC}", f"%sum; setp.ne.u32 %p1, %t, 128; @%p1 ret; {tail}") == []


def test_a_flag_in_global_memory_can_keep_a_block_alive(tmp_path):
    leave = """bar.sync 0; @%first red.release.gpu.global.add.u32 [%x], 1;
        SPIN: ld.acquire.gpu.global.u32 %r1, [%x]; setp.lt.u32 %p1, %r1, 4; @%p1 bra SPIN;"""
    edit = "barrier.cluster.arrive.relaxed; barrier.cluster.wait.aligned;", leave
    assert gpusim.check(launch(tmp_path, "exchange", *edit)) == []


def test_a_deadlock_at_an_mbarrier_does_not_wait_for_later_blocks(tmp_path):
    class Batches(gpusim.Observer):
        count = 0

        def on_batch_start(self, batch):
            self.count += 1

    launch(tmp_path, "load", "_, [full], 512", "_, [full], 528")
    with gpusim.observe(Batches()) as seen, pytest.raises(gpusim.KernelError, match="waits for 16 bytes"):
        gpusim.load(tmp_path / "k.ptx")["k"][2000, 128](np.zeros(128, np.int32), np.zeros(1))
    assert seen.count == 1
