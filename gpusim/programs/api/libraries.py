"""What the calls of cuBLAS and cuRAND have in common: each gives a status of its library's own, and not a cudaError."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

from gpusim.diagnostics import KernelError
from gpusim.programs.api.library_work import DeviceLost, library_faulted
from gpusim.programs.calls import call_without_context
from gpusim.programs.failures import CudaError, LibraryError
from gpusim.programs.host_program import HostProgram

_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Library:
    prefix: str
    """What the names of its statuses start with."""
    bad_handle: IntEnum
    bad_value: IntEnum
    after_fault: IntEnum
    other_failure: IntEnum

    def error(
        self, status: IntEnum, cause: str, help: str = "", *notes: str, kind: str = "failed-call"
    ) -> LibraryError:
        return LibraryError(self.prefix + status.name, status.value, cause, help, *notes, kind=kind)

    def translated(self, error: CudaError, status: IntEnum) -> LibraryError:
        return self.error(status, error.cause, error.help, *error.notes, kind=error.kind)

    def named_by(self, program: HostProgram, handle: int, kind: type[_T], noun: str) -> _T:
        try:
            return program.named_by(handle, kind, noun)
        except CudaError as error:
            raise self.translated(error, self.bad_handle) from None

    def call(self, function: _F) -> _F:
        """In place of `@call`."""
        self._register(function.__name__, function)
        return function

    def calls(self, **variants: object) -> Callable[[_F], _F]:
        """For a function that answers several calls. Its second parameter gets the value given for the call's name."""

        def register(function: _F) -> _F:
            for name, variant in variants.items():
                self._register(name, function, variant)
            return function

        return register

    def _register(self, name: str, function: Callable[..., int | None], *variant: object) -> None:
        def answer(program: HostProgram, *arguments: Any) -> int | None:
            _use_name_as_written(program)
            try:
                return function(program, *variant, *arguments)
            except CudaError as error:
                status = self.bad_value if error.name == "cudaErrorInvalidValue" else self.other_failure
                raise self.translated(error, status) from None
            except KernelError as error:
                library_faulted(program, error)
                return self.after_fault.value
            except DeviceLost:
                return self.after_fault.value

        first, *others = function.__annotations__.items()
        answer.__name__, answer.__annotations__ = name, dict([first, *others[len(variant) :]])
        call_without_context(answer)


def _use_name_as_written(program: HostProgram) -> None:
    """A macro turns `cublasSgemm` into `cublasSgemm_v2`. Findings look for the call in the source, by its name."""
    site = program.site
    if site.name.endswith("_v2") and not (site.place and site.name in site.place.text):
        site.name = site.name.removesuffix("_v2")


def put_version_part(program: HostProgram, version: tuple[int, int, int], part: int, result: int) -> None:
    """`part` is a `libraryPropertyType`: the major version, the minor one, or the patch level."""
    if part not in range(len(version)):
        raise CudaError("InvalidValue", f"there is no property {part}", "give a `libraryPropertyType`")
    program.memory.put(result, "i", version[part])
