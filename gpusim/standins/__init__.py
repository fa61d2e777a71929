"""What lets other libraries' GPU programs run here. This is the only place that patches another library.

`table.py` lists the libraries, `session.py` applies their stand-ins, and `patches.py` undoes them.
"""

import sys
from contextlib import AbstractContextManager
from types import ModuleType

from gpusim.standins.session import standins


class _CallablePackage(ModuleType):
    """`gpusim.standins` names both this package and the function that users call."""

    def __call__(self) -> AbstractContextManager[None]:
        return standins()


sys.modules[__name__].__class__ = _CallablePackage
