"""Pinned arrays, which notice when the host uses them while a copy is still in flight.

A copy between the device and pinned memory, on a stream, returns at once on a GPU. Here it is done at once, but is
remembered until the host waits for it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpusim.diagnostics import Finding, Label, Place
from gpusim.numerics.formats import Array
from gpusim.runtime import context
from gpusim.runtime.callers import user_place
from gpusim.runtime.device import DEVICE
from gpusim.runtime.execution import note_unchecked, report
from gpusim.runtime.streams import Work
from gpusim.runtime.tasks import host_copy, library_kernel

MAX_COPIES_IN_FLIGHT = 256


class _Copy(NamedTuple):
    work: Work
    host: Array
    writes_host: bool
    place: Place


_in_flight: deque[_Copy] = deque()
registered: list[Array] = []
"""The arrays that `cuda.pinned` holds. They are copied as quickly as pinned ones."""


def note_copy(host: object, nbytes: int, stream: object, writes_host: bool) -> None:
    """Order a copy between the device and `host`, which is the caller's own array."""
    with DEVICE.lock:
        queue = DEVICE.streams.named(stream)
        is_pinned, is_timing = isinstance(host, PinnedArray), DEVICE.streams.schedule.is_timing
        task = (
            host_copy(context.current_gpu(), nbytes, writes_host, is_pinned or _is_registered(host))
            if is_timing
            else None
        )
        work = DEVICE.streams.issue(queue, task)
        if not (is_pinned and stream):  # Any other copy returns only when it is done.
            DEVICE.streams.host_waits(queue)
        elif context.current().check:
            _forget_finished()
            if len(_in_flight) == MAX_COPIES_IN_FLIGHT:
                _in_flight.popleft()
                note_unchecked(f"all but the latest {MAX_COPIES_IN_FLIGHT} copies that the host has not waited for")
            _in_flight.append(_Copy(work, np.asarray(host), writes_host, user_place()))


def note_device_copy(nbytes: int, stream: object) -> None:
    with DEVICE.lock:
        if DEVICE.streams.schedule.is_timing:
            DEVICE.streams.issue(DEVICE.streams.named(stream), library_kernel(context.current_gpu(), 2 * nbytes))


def _is_registered(host: object) -> bool:
    return isinstance(host, np.ndarray) and any(np.may_share_memory(host, array) for array in registered)


def _forget_finished() -> None:
    for copy in [copy for copy in _in_flight if copy.work.is_finished]:
        _forget(copy)


def _forget(copy: _Copy) -> None:
    del _in_flight[next(index for index, other in enumerate(_in_flight) if other is copy)]


def _host_uses(arrays: Iterable[object], writes: bool) -> None:
    if not _in_flight:
        return
    with DEVICE.lock:
        _forget_finished()
        used = [np.asarray(array) for array in arrays if isinstance(array, PinnedArray)]
        for copy in [copy for copy in _in_flight if writes or copy.writes_host]:
            if any(np.shares_memory(array, copy.host) for array in used):
                _forget(copy)
                report(_missing_sync(copy, "writes" if writes else "reads"))


def _missing_sync(copy: _Copy, verb: str) -> Finding:
    message = f"the host {verb} a pinned array without waiting for the copy {'into' if copy.writes_host else 'from'} it"
    labels = (
        Label(copy.place, "this returns at once, and may still be running"),
        Label(user_place(), f"the host {verb} it"),
    )
    return Finding("missing-sync", message, labels, help="call the stream's `synchronize()` first")


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, PinnedArray) else value


def _checked_method(name: str, writes: bool = False) -> Callable[..., Any]:
    def method(self: PinnedArray, *args: Any, **keywords: Any) -> Any:
        _host_uses([self], writes)
        return getattr(np.asarray(self), name)(*args, **keywords)

    return method


class PinnedArray(np.ndarray[Any, Any]):
    """A NumPy array in all other respects. `np.asarray` gives a view of it that is not watched."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        given = keywords.get("out", ())
        _host_uses(inputs, writes=False)
        _host_uses(given, writes=True)
        keywords = {
            key: tuple(map(_plain, value)) if key == "out" else _plain(value) for key, value in keywords.items()
        }
        result = getattr(ufunc, method)(*map(_plain, inputs), **keywords)
        return given[0] if len(given) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        result = super().__array_function__(function, types, args, keywords)
        if not _ONLY_LAYOUT.intersection(function.__name__.split("_")):
            _host_uses(args, writes=False)
        return result

    def _part(self, index: Any) -> Any:
        """What an index selects, as a view; with arrays in the index it is a copy, which overlaps nothing."""
        indices = index if isinstance(index, tuple) else (index,)
        is_view_already = isinstance(index, str) or any(item is Ellipsis for item in indices)
        return super().__getitem__(index if is_view_already else (*indices, ...))

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        if _in_flight and not isinstance(part, np.ndarray):
            _host_uses([self._part(index)], writes=False)
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        if _in_flight:
            _host_uses([value], writes=False)
            _host_uses([self._part(index)], writes=True)
        super().__setitem__(index, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle holds a plain array, so that it opens without gpusim."""
        return np.asarray(self).__reduce_ex__(protocol)

    __repr__, __str__, tolist, tobytes = map(_checked_method, ("__repr__", "__str__", "tolist", "tobytes"))
    copy, astype, argmax, argmin, dot = map(_checked_method, ("copy", "astype", "argmax", "argmin", "dot"))
    fill, sort = _checked_method("fill", writes=True), _checked_method("sort", writes=True)


_ONLY_LAYOUT = {"like", "shape", "ndim", "size", "type", "memory", "reshape", "ravel", "transpose", "squeeze", "split"}
_ONLY_LAYOUT |= {"atleast", "broadcast", "dims", "swapaxes", "moveaxis", "flip", "view"}
"""Words in the names of NumPy's functions that read no element, such as `zeros_like` and `shares_memory`."""
