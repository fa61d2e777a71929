"""cuRAND's host API. The numbers have the right distributions and follow from the seed, but are not NVIDIA's.

Every type of generator is NumPy's Philox, which can give the words at any offset of its sequence directly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from gpusim.diagnostics import InputError, plural
from gpusim.numerics.formats import Array
from gpusim.programs.api import library_work
from gpusim.programs.api.libraries import Library, put_version_part
from gpusim.programs.api.library_work import LibraryWork, Operand
from gpusim.programs.calls import Double, Float, Int, Pointer, Size, Unsigned
from gpusim.programs.host_program import HostProgram

_VERSION = (10, 4, 0)
_UNIFORM_COST, _NORMAL_COST = 200, 800
"""A number takes as long as this many f32 operations; see the rows for cuRAND in benchmarks/timing/queues.txt."""
_REMARK = (
    "cuRAND is a stand-in here: its numbers have the right distribution and follow from the seed, but are not NVIDIA's"
)
_DEFAULT_TYPE = 100
_QUASI_RANDOM_TYPES = range(200, 205)
_BEST, _DEFAULT, _SEEDED, _LEGACY, _DYNAMIC = range(100, 105)
"""The orderings. They say how a GPU's threads share the sequence out, and change nothing here."""
_WORDS_PER_COUNT = 4
"""Philox turns each value of its counter into this many 64-bit words."""
_LARGEST_POISSON_MEAN = 400_000
_HOST_PIECE = 1 << 20


class Status(IntEnum):
    NOT_INITIALIZED = 101
    TYPE_ERROR = 103
    OUT_OF_RANGE = 104
    LENGTH_NOT_MULTIPLE = 105
    LAUNCH_FAILURE = 201
    PREEXISTING_FAILURE = 202


CURAND = Library(
    "CURAND_STATUS_",
    bad_handle=Status.NOT_INITIALIZED,
    bad_value=Status.OUT_OF_RANGE,
    after_fault=Status.PREEXISTING_FAILURE,
    other_failure=Status.LAUNCH_FAILURE,
)


@dataclass(frozen=True)
class GeneratorType:
    """What one `curandRngType_t` allows, as measured on an H100."""

    number: int
    name: str
    orderings: tuple[int, ...] = (_BEST, _DEFAULT, _LEGACY, _DYNAMIC)
    takes_offset: bool = True
    needs_even_count: bool = False
    """For normal numbers, which are made in pairs."""


_XORWOW = GeneratorType(101, "XORWOW", (_BEST, _DEFAULT, _SEEDED, _LEGACY, _DYNAMIC), needs_even_count=True)
_TYPES = {_DEFAULT_TYPE: _XORWOW} | {
    type.number: type
    for type in (
        _XORWOW,
        GeneratorType(121, "MRG32K3A", needs_even_count=True),
        GeneratorType(141, "MTGP32", takes_offset=False),
        GeneratorType(142, "MT19937", (_BEST, _DEFAULT, _LEGACY), takes_offset=False),
        GeneratorType(161, "PHILOX4_32_10"),
    )
}


@dataclass
class Generator:
    type: GeneratorType
    is_on_host: bool
    stream: Pointer = 0
    seed: int = 0
    offset: int = 0
    """How much of the sequence has been used. As on a GPU, setting the seed leaves this as it is."""

    def words(self, count: int) -> Array:
        """The next 64-bit words."""
        counter, skipped = divmod(self.offset, _WORDS_PER_COUNT)
        self.offset += count
        philox = np.random.Philox(counter=counter, key=self.type.number << 64 | self.seed)
        return np.asarray(philox.random_raw(skipped + count)[skipped:])

    def uniform(self, count: int, bits: int = 53) -> Array:
        """In (0, 1]. With no more bits than the output's type has, none is rounded."""
        return np.asarray(((self.words(count) >> (64 - bits)) + 1) * 2.0**-bits)

    def normal(self, count: int, mean: float, deviation: float) -> Array:
        """By the Box-Muller transform, which turns two uniform numbers into two normal ones."""
        pairs = self.uniform(count + count % 2).reshape(-1, 2)
        radius, angle = np.sqrt(-2 * np.log(pairs[:, 0])), 2 * np.pi * pairs[:, 1]
        standard: Array = np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=1).ravel()[:count]
        return mean + deviation * standard

    def poisson(self, count: int, mean: float) -> Array:
        """NumPy's method uses an unknown number of words, so it gets a sequence of its own."""
        return np.random.Generator(np.random.Philox(self.words(count)[:2])).poisson(mean, count)


def _generator_at(program: HostProgram, handle: Pointer) -> Generator:
    return CURAND.named_by(program, handle, Generator, "generator")


@CURAND.calls(curandCreateGenerator=False, curandCreateGeneratorHost=True)
def create(program: HostProgram, is_on_host: bool, result: Pointer, type: Int) -> None:
    if type in _QUASI_RANDOM_TYPES:
        where = program.site.place or "this program"
        raise InputError(f"cuRAND's quasi-random (Sobol) generators are not modelled, and {where} asks for one")
    if type not in _TYPES:
        raise CURAND.error(Status.TYPE_ERROR, f"there is no generator of type {type}", "give CURAND_RNG_PSEUDO_DEFAULT")
    program.memory.put(result, "Q", program.new_handle(Generator(_TYPES[type], is_on_host)))


@CURAND.call
def curandDestroyGenerator(program: HostProgram, handle: Pointer) -> None:
    _generator_at(program, handle)
    program.destroy(handle)


@CURAND.call
def curandGetVersion(program: HostProgram, result: Pointer) -> None:
    major, minor, patch = _VERSION
    program.memory.put(result, "i", 1000 * major + 100 * minor + patch)


@CURAND.call
def curandGetProperty(program: HostProgram, part: Int, result: Pointer) -> None:
    put_version_part(program, _VERSION, part, result)


@CURAND.call
def curandSetStream(program: HostProgram, handle: Pointer, stream: Pointer) -> None:
    _generator_at(program, handle).stream = stream


@CURAND.call
def curandSetPseudoRandomGeneratorSeed(program: HostProgram, handle: Pointer, seed: Size) -> None:
    _generator_at(program, handle).seed = seed


@CURAND.call
def curandSetGeneratorOffset(program: HostProgram, handle: Pointer, offset: Size) -> None:
    generator = _generator_at(program, handle)
    if not generator.type.takes_offset:
        raise CURAND.error(Status.TYPE_ERROR, f"{generator.type.name} cannot skip ahead", "use another seed or type")
    generator.offset = offset


@CURAND.call
def curandSetGeneratorOrdering(program: HostProgram, handle: Pointer, ordering: Int) -> None:
    if ordering not in (type := _generator_at(program, handle).type).orderings:
        raise CURAND.error(Status.OUT_OF_RANGE, f"{type.name} has no ordering {ordering}", "leave the default one")


@CURAND.call
def curandSetQuasiRandomGeneratorDimensions(program: HostProgram, handle: Pointer, dimensions: Unsigned) -> None:
    name = _generator_at(program, handle).type.name
    raise CURAND.error(Status.TYPE_ERROR, f"{name} is not a quasi-random generator", "leave this call out")


@CURAND.call
def curandGenerateSeeds(program: HostProgram, handle: Pointer) -> None:
    """On a GPU this sets up each thread's state ahead of time. Here there is none."""
    _generator_at(program, handle)


def _generate(
    program: HostProgram,
    generator: Generator,
    output: Pointer,
    dtype: str,
    count: int,
    draw: Callable[[int], Array],
    cost: int = _UNIFORM_COST,
) -> None:
    """The numbers are drawn when the work runs, so each launch of a graph gives new ones, as on a GPU."""
    if not count:
        return
    program.say_once(_REMARK)
    target = Operand("outputPtr", output, np.dtype(dtype), (count,), (1,), layout=plural(count, "element"))
    if generator.is_on_host:
        _generate_on_host(program, target, draw)
        return

    def compute(work: LibraryWork) -> None:
        work.locate(target, "writes")  # Before drawing, since a wrong count may be huge.
        work.write(target, draw(count).astype(dtype))
        work.seconds_at_peak = count * cost / program.gpu.f32_flops

    library_work.submit(program, program.stream(generator.stream), compute)


def _generate_on_host(program: HostProgram, target: Operand, draw: Callable[[int], Array]) -> None:
    memory, (count,), size = program.memory, target.shape, target.dtype.itemsize
    library_work.check_on_host(program, target.name, target.pointer, "make the generator with `curandCreateGenerator`")
    if 0 < (room := memory.heap_block_size(target.pointer)) < count * size:
        cause = f"this writes {plural(count * size, 'byte')} of the host's array, but it has only {room:,}"
        note = "cuRAND would go past its end without an error, and might corrupt the heap"
        raise CURAND.error(
            Status.OUT_OF_RANGE, cause, "give a count of numbers, not of bytes", note, kind="copy-overrun"
        )
    with np.errstate(all="ignore"):
        for start in range(0, count, _HOST_PIECE):
            numbers = draw(min(count - start, _HOST_PIECE)).astype(target.dtype)
            memory.write(target.pointer + start * size, numbers.tobytes())


@CURAND.call
def curandGenerate(program: HostProgram, handle: Pointer, output: Pointer, count: Size) -> None:
    generator = _generator_at(program, handle)
    _generate(program, generator, output, "u4", count, lambda n: generator.words(n) >> 32)


@CURAND.call
def curandGenerateLongLong(program: HostProgram, handle: Pointer, output: Pointer, count: Size) -> None:
    name = _generator_at(program, handle).type.name
    cause = f"only the 64-bit quasi-random generators give 64-bit numbers, and this is {name}"
    raise CURAND.error(Status.TYPE_ERROR, cause, "call `curandGenerate`, for twice as many numbers")


@CURAND.calls(curandGenerateUniform="f4", curandGenerateUniformDouble="f8")
def generate_uniform(program: HostProgram, dtype: str, handle: Pointer, output: Pointer, count: Size) -> None:
    generator, bits = _generator_at(program, handle), np.finfo(dtype).nmant + 1
    _generate(program, generator, output, dtype, count, lambda n: generator.uniform(n, bits))


def _generate_normal(
    program: HostProgram,
    is_log: bool,
    handle: Pointer,
    output: Pointer,
    dtype: str,
    count: int,
    mean: float,
    deviation: float,
) -> None:
    generator = _generator_at(program, handle)
    if count % 2 and generator.type.needs_even_count:
        cause = f"{generator.type.name} makes normal numbers in pairs, so it cannot make {count:,}"
        raise CURAND.error(Status.LENGTH_NOT_MULTIPLE, cause, "round the count and the array up to an even size")

    def draw(n: int) -> Array:
        normal = generator.normal(n, mean, deviation)
        return np.exp(normal) if is_log else normal

    _generate(program, generator, output, dtype, count, draw, _NORMAL_COST)


@CURAND.calls(curandGenerateNormal=False, curandGenerateLogNormal=True)
def generate_normal_floats(
    program: HostProgram, is_log: bool, handle: Pointer, output: Pointer, count: Size, mean: Float, deviation: Float
) -> None:
    _generate_normal(program, is_log, handle, output, "f4", count, mean, deviation)


@CURAND.calls(curandGenerateNormalDouble=False, curandGenerateLogNormalDouble=True)
def generate_normal_doubles(
    program: HostProgram, is_log: bool, handle: Pointer, output: Pointer, count: Size, mean: Double, deviation: Double
) -> None:
    _generate_normal(program, is_log, handle, output, "f8", count, mean, deviation)


@CURAND.call
def curandGeneratePoisson(program: HostProgram, handle: Pointer, output: Pointer, count: Size, mean: Double) -> None:
    generator = _generator_at(program, handle)
    if not 0 < mean <= _LARGEST_POISSON_MEAN:
        help = f"it must be above 0, and at most {_LARGEST_POISSON_MEAN:,}"
        raise CURAND.error(Status.OUT_OF_RANGE, f"`lambda` is {mean:g}", help)
    _generate(program, generator, output, "u4", count, lambda n: generator.poisson(n, mean), _NORMAL_COST)
