"""CuPy's extensions have no stand-in. The real ones would fail obscurely on the stand-in for `cupy`."""

from gpusim.standins.patches import Patches


def apply(patches: Patches) -> None:
    message = (
        "`cupyx` is not among the parts of CuPy that gpusim stands in for; to time a kernel, use `cupy.cuda.Event`"
    )
    raise ModuleNotFoundError(message, name="cupyx")
