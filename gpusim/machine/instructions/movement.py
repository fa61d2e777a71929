"""Moves, loads and stores."""

import numpy as np

from gpusim.machine import addressing
from gpusim.machine.address_map import WINDOW, rank_of, without_window
from gpusim.machine.instructions.declarations import INTEGER, SCOPES, memory_access, space_named
from gpusim.machine.lanes import pack, unpack
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation

TYPES = "b8 b16 b32 b64 s8 s16 s32 s64 u8 u16 u32 u64 f32 f64"
SPACES = "global shared shared::cta shared::cluster local const param param::entry param::func"
PREFETCH_SIZES = "L2::64B L2::128B L2::256B"
_EVICTIONS = "L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged"
_ACCESS = {
    "SEM": "weak volatile relaxed acquire release",
    "SCOPE": SCOPES,
    "SPACE": SPACES,
    # Cache hints change no result.
    "CACHE": "ca cg cs lu cv wb wt",
    "EVICT": "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate",
    "PREFETCH": PREFETCH_SIZES,
    "VEC": "v2 v4 v8",
    "T": TYPES,
}
_HINTS = "{.mmio}{.SEM}{.SCOPE}{.SPACE}{.CACHE}{.EVICT}{.L2::cache_hint}"
_MOVE = Effects(ExecutionUnit.INTEGER, Operation.MOVE)
_LOAD = memory_access(Effects(ExecutionUnit.LOAD_STORE, loads_from="a"))
_STORE = memory_access(Effects(ExecutionUnit.LOAD_STORE, stores_to="a", stored="b"))


def _vector_length(form: Form) -> dict[str, int]:
    if form.get("VEC") == "v8" and form.dtype.itemsize != 4:
        raise ValueError("`.v8` is for 32-bit types")
    return dict.fromkeys("db", int(form.get("VEC", "v1")[1]))


@instruction("mov.T d, a", _MOVE, T=f"pred {TYPES}")
def mov(form: Form, a: Array) -> Array:
    return a


@instruction("mov.pack.T d, a[]", _MOVE, T="b16 b32 b64")
def mov_pack(form: Form, a: list[Array]) -> Array:
    """mov d, {a, b}: the first part goes to the lowest bits."""
    return pack(a, form.dtype)[..., 0]


@instruction("mov.unpack.PARTS.T d[], a", _MOVE, PARTS="2 4", T="b16 b32 b64")
def mov_unpack(form: Form, a: Array) -> list[Array]:
    """mov {d, e}, a"""
    return unpack(pack([a], UNSIGNED[a.itemsize // int(form["PARTS"])]))


@instruction("mov.unpack.PARTS.b128 d[]:b128, a[]:b128", _MOVE, PARTS="2 4")
def mov_wide(form: Form, a: list[Array]) -> list[Array]:
    """A 128-bit register is kept as two halves, so both sides are vectors."""
    return unpack(pack(a, UNSIGNED[16 // int(form["PARTS"])]))


@instruction(
    f"ld/ldu{_HINTS}{{.nc}}{{.PREFETCH}}{{.VEC}}.T d[], [a], policy?:b64",
    _LOAD,
    _vector_length,
    **_ACCESS,
)
def ld(step: Step, a: Location, policy: Array | None = None) -> list[Array]:
    dtype = step.op.form.dtype
    addressing.check_axes(step, "load")
    return unpack(addressing.load(step, a, dtype.itemsize * len(step.op.targets), dtype))


@instruction(
    f"st{_HINTS}{{.VEC}}.T [a], b[], policy?:b64",
    _STORE,
    _vector_length,
    **_ACCESS,
)
def st(step: Step, a: Location, b: list[Array], policy: Array | None = None) -> None:
    addressing.check_axes(step, "store")
    addressing.store(step, a, pack(b, step.op.form.dtype))


@instruction("cvta{.to}.SPACE.T d, a", Effects(ExecutionUnit.INTEGER, Operation.CONVERT_ADDRESS), SPACE=SPACES, T="u64")
def cvta(form: Form, a: Array) -> Array:
    """Shared and local memory show through a window in the generic space; other addresses are generic already."""
    if not form["SPACE"].startswith(("shared", "local")):
        return a
    return a - WINDOW if "to" in form else a + WINDOW


@instruction(
    "isspacep.SPACE d:pred, a:s64",
    Effects(ExecutionUnit.INTEGER, uses_hidden_state=True),
    SPACE="global shared shared::cta shared::cluster local const",
)
def isspacep(step: Step, a: Array) -> Array:
    """Whether a generic address lies in a state space."""

    def in_space(address: int) -> bool:
        region = step.batch.region_near(step.batch.in_own_block(without_window(address)))
        return (region.space if region else "global") == space_named(step.op.form)

    # Regions lie further apart than this, so one address answers for its whole page.
    pages, page_of_lane = np.unique(a >> 12 << 12, return_inverse=True)
    result = np.array([in_space(page) for page in pages.tolist()])[page_of_lane].reshape(a.shape)
    if step.op.form["SPACE"] in ("shared", "shared::cta") and (result & (rank_of(a) >= 0)).any():
        result = result & ((rank_of(a) < 0) | (rank_of(a) == step.batch.rows % step.batch.geometry.cluster_blocks))
    return result


@instruction(
    "prefetch/prefetchu{.SPACE}.LEVEL [a]",
    Effects(ExecutionUnit.LOAD_STORE),
    SPACE=SPACES,
    LEVEL="L1 L2 L2::evict_last L2::evict_normal",
)
@instruction("applypriority{.global}.L2::evict_normal [a], size:u32", Effects(ExecutionUnit.LOAD_STORE))
def prefetch(form: Form, a: Location, size: Array | None = None) -> None:
    """Only a hint."""


@instruction(
    "createpolicy.fractional.POLICY{.OTHER}.T d, fraction?:f32", INTEGER, POLICY=_EVICTIONS, OTHER=_EVICTIONS, T="b64"
)
@instruction(
    "createpolicy.range{.global}.POLICY{.OTHER}.T d, [a], primary:u32, total:u32",
    INTEGER,
    POLICY=_EVICTIONS,
    OTHER=_EVICTIONS,
    T="b64",
)
@instruction("createpolicy.cvt.L2.T d, property", INTEGER, T="b64")
def createpolicy(form: Form, *operands: object) -> Array:
    """A handle for a cache hint, which changes no result."""
    return np.zeros((1, 1), np.uint64)
