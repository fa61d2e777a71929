"""An undo log of changes to other libraries."""

import sys
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import AbstractContextManager, ExitStack
from types import ModuleType
from typing import Any, TypeVar

from gpusim.standins.import_hooks import AfterImport, first_on_meta_path

_T = TypeVar("_T")
_ABSENT = object()


class Patches:
    """Each method makes a change, and notes how to undo it. `undo` takes them back, the latest first."""

    def __init__(self) -> None:
        self._log = ExitStack()

    def undo(self) -> None:
        self._log.close()

    def on_undo(self, action: Callable[[], object]) -> None:
        self._log.callback(action)

    def enter(self, manager: AbstractContextManager[_T]) -> _T:
        return self._log.enter_context(manager)

    def replace(self, owner: object, name: str, value: object) -> Any:
        """Replace an attribute, and return the old one. If there is none, the library's version does not fit."""
        old = getattr(owner, name)
        self.set(owner, name, value)
        return old

    def set(self, owner: object, name: str, value: object) -> None:
        """Set an attribute, which need not exist yet."""
        # The owner's own dictionary tells an inherited attribute from its own, and keeps a `staticmethod` as it is.
        old = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)
        self.on_undo(lambda: delattr(owner, name) if old is _ABSENT else setattr(owner, name, old))

    def set_item(self, mapping: MutableMapping[Any, Any], key: object, value: object) -> None:
        old = mapping.get(key, _ABSENT)
        mapping[key] = value
        self.on_undo(lambda: mapping.pop(key, None) if old is _ABSENT else mapping.update({key: old}))

    def add_modules(self, modules: Mapping[str, ModuleType]) -> None:
        """Make these importable, by their full names."""
        for name, module in modules.items():
            self.set_item(sys.modules, name, module)

    def hide_package(self, package: str) -> None:
        """Until the undo, it is as if this package had never been imported."""

        def take_out() -> dict[str, ModuleType]:
            return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == package}

        hidden = take_out()
        self.on_undo(lambda: sys.modules.update(hidden))
        self.on_undo(take_out)

    def when_imported(self, name: str, action: Callable[[ModuleType], object]) -> None:
        """Call `action` once the program has imported this module, or at once if it already has."""
        if module := sys.modules.get(name):
            action(module)
        else:
            self.enter(first_on_meta_path(AfterImport(name, action)))
