"""The native forms of pure instructions. Each gives the bits of its definition in `machine/instructions/`."""

from gpusim.native.forms import approximate, floating, integer  # noqa: F401 (importing them fills the table)
from gpusim.native.forms.table import native_form

__all__ = ["native_form"]
