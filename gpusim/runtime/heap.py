"""The device's allocations, and the NumPy arrays that hold their bytes.

An allocation is some bytes of an array, and lives until that array is garbage or the program frees it. A slice of
a device array is simply a pointer into its allocation. A view of a plain NumPy array brings only its own bytes.
"""

from __future__ import annotations

import weakref
from collections import deque
from dataclasses import dataclass, field, replace
from functools import partial

from gpusim.diagnostics import Place
from gpusim.machine.address_map import LOAN_SPACING, LOANS
from gpusim.machine.allocations import Allocation, ArrayView, MemoryKind
from gpusim.machine.job import PlacedArray
from gpusim.numerics.formats import Array
from gpusim.runtime import arrays
from gpusim.runtime.address_space import AddressSpace
from gpusim.runtime.arrays import Named
from gpusim.runtime.callers import user_place

UNNAMED = "array"


@dataclass
class _Owner:
    """A NumPy array that holds allocations, and the host addresses of each."""

    reference: weakref.ref[Array]
    spans: dict[Allocation, range] = field(default_factory=dict)

    def bytes_at(self, span: range) -> Array | None:
        array = self.reference()
        return None if array is None else arrays.bytes_at(span, array)


class Heap:
    """Use it only while holding the device's lock."""

    def __init__(self) -> None:
        self.addresses = AddressSpace()
        self._owners: dict[int, _Owner] = {}
        """By the `id` of the array."""
        self._dead: deque[tuple[int, Place]] = deque()
        """Owners that have died, and where. That can happen in any thread at any moment, so it is only noted then."""

    def adopt(self, array: Array, kind: MemoryKind, name: str = UNNAMED) -> Allocation:
        """The allocation that an array lies in. If there is none, the array's own bytes become one."""
        return self.find(array) or self._allocate(arrays.span_of(array), array, kind, name)[0]

    def find(self, array: Array, parent: Allocation | None = None) -> Allocation | None:
        """The allocation that an array lies in. `parent` is that of the device array that it was sliced from."""
        found = self._find(arrays.span_of(array), [Named(UNNAMED, array, parent)])
        return found[0] if found else None

    def address_of(self, array: Array, allocation: Allocation) -> int:
        """The device address of an array's first element. From now on a pointer to it could be anywhere."""
        _expose(allocation, array)
        return allocation.address + self.view_of(array, allocation).offset

    def view_of(self, array: Array, allocation: Allocation) -> ArrayView:
        return arrays.view_within(self._owners[id(arrays.owner_of(array))].spans[allocation], "", array)

    def bytes_of(self, allocation: Allocation) -> Array:
        """As a view of the array that holds them, so that `find` leads back to the allocation, which must live."""
        owner = next(owner for owner in self._owners.values() if allocation in owner.spans)
        whole, span = owner.reference(), owner.spans[allocation]
        assert whole is not None
        return whole.reshape(-1, order="A").view("u1")[span.start - arrays.span_of(whole).start :][: len(span)]

    def free(self, allocation: Allocation, place: Place | None) -> None:
        allocation.contents, allocation.defined, allocation.freed_at = lambda: None, None, place
        self.addresses.retire(allocation)

    def place_arguments(self, given: dict[int, Named], escaping: set[int]) -> tuple[PlacedArray, ...]:
        """Find or make an allocation for each array argument. They go by the index of their parameter.

        A plain NumPy array is lent to the device for this launch only. `escaping` has the parameters whose pointers
        the kernel may store. A later launch could use those, so their arrays stay on the heap while they live.
        """
        self.collect()
        parameters, placed = list(given), []
        groups = arrays.overlapping_groups([named.array for named in given.values()])
        for number, (span, indices) in enumerate(groups):
            members = {parameters[index]: given[parameters[index]] for index in indices}
            group, escaped = list(members.values()), escaping.intersection(members)
            found = self._find(span, group) if span or group[0].allocation else None
            allocation, span = found or self._borrow(number, span, group, bool(escaped))
            for index, named in members.items():
                placed.append(PlacedArray(index, arrays.view_within(span, named.name, named.array), allocation))
            for index in escaped:
                _expose(allocation, members[index].array)
            if allocation.kind is not MemoryKind.VARIABLE and not allocation.host_name:
                # A later kernel may know it only by a pointer, so findings use the name that it last went by.
                allocation.view = replace(allocation.view, name=group[0].name)
        return tuple(sorted(placed, key=lambda array: array.parameter))

    def _borrow(self, number: int, span: range, group: list[Named], escapes: bool) -> tuple[Allocation, range]:
        """A new allocation for a launch's group of plain arrays, and its host addresses."""
        members = [named.array for named in group]
        span = arrays.aligned_for(span, members)
        if not (span and escapes and _one_owner(members)):
            return _loan(number, span, members)
        allocation, span = self._allocate(span, members[0], MemoryKind.BORROWED)
        allocation.temporary = group[0].temporary
        return allocation, span

    def _find(self, span: range, group: list[Named]) -> tuple[Allocation, range] | None:
        """The live allocation for some arrays that overlap, and its host addresses."""
        self.collect()
        owners = [self._owners.get(id(arrays.owner_of(named.array))) for named in group]
        covering = {
            allocation: whole
            for owner in filter(None, owners)
            for allocation, whole in owner.spans.items()
            if (arrays.covers(whole, span) or not span)
            and allocation.space == "global"
            and allocation in self.addresses.live
        }
        for named in group:
            if named.allocation and named.allocation in covering:
                return named.allocation, covering[named.allocation]
        # Borrowed memory must fit exactly, or else a view's bounds and alignment would depend on earlier launches.
        exact = arrays.aligned_for(span, [named.array for named in group])
        for allocation, whole in covering.items():
            if allocation.kind is not MemoryKind.BORROWED or whole == exact:
                return allocation, whole
        return None

    def _allocate(self, span: range, array: Array, kind: MemoryKind, name: str = UNNAMED) -> tuple[Allocation, range]:
        whole = arrays.owner_of(array)
        if (owner := self._owners.get(key := id(whole))) is None:
            dead = self._dead
            owner = self._owners[key] = _Owner(weakref.ref(whole, lambda _: dead.append((key, user_place()))))
        address, view = self.addresses.find_room(len(span)), arrays.view_within(span, name, array)
        allocation = Allocation(address, len(span), kind, view, partial(owner.bytes_at, span), made_at=user_place())
        allocation.writable, allocation.parent_offsets = view.writable, _parent_offsets(span, array)
        owner.spans = {other: where for other, where in owner.spans.items() if other in self.addresses.live}
        owner.spans[allocation] = span
        self.addresses.add(allocation)
        return allocation, span

    def collect(self) -> None:
        """Free the allocations whose arrays have died."""
        while self._dead:
            key, place = self._dead.popleft()
            for allocation in self._owners.pop(key).spans:
                if allocation in self.addresses.live:
                    self.free(allocation, place)


def _loan(number: int, span: range, group: list[Array]) -> tuple[Allocation, range]:
    """It is in no table, since nothing can hold its address after the launch."""
    data, view = arrays.bytes_at(span, group), arrays.view_within(span, UNNAMED, group[0])
    allocation = Allocation(LOANS + number * LOAN_SPACING, len(span), MemoryKind.BORROWED, view, lambda: data)
    allocation.writable, allocation.parent_offsets = view.writable, _parent_offsets(span, group[0])
    return allocation, span


def _expose(allocation: Allocation, array: Array) -> None:
    """The array's address may be kept from now on. If the array is writable, so is what that pointer leads to."""
    allocation.exposed = True
    allocation.writable |= array.flags.writeable


def _one_owner(group: list[Array]) -> bool:
    return len({id(arrays.owner_of(array)) for array in group}) == 1


def _parent_offsets(span: range, array: Array) -> range:
    if array.base is None or not span:
        return range(0)
    whole = arrays.span_of(arrays.owner_of(array))
    return range(whole.start - span.start, whole.stop - span.start)
