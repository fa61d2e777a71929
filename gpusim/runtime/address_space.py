"""Choosing addresses for the device's allocations."""

from collections import deque

from gpusim.diagnostics import InputError
from gpusim.machine.address_map import HEAP, KERNEL_HEAP, REACH
from gpusim.machine.allocations import AddressTable, Allocation

MAX_ALLOCATIONS = 1 << 22
_GAPS = ((256, REACH), (1 << 17, 1 << 26), (MAX_ALLOCATIONS, 1 << 20))
"""While fewer than this many allocations live, a new one gets a gap of this many bytes on either side."""
_MOST_FREED = 4096
_LOW_BITS = 0xB7E1_0000
"""Addresses end in these bits, so that ordinary data, such as two small integers, never looks like a pointer."""


class AddressSpace:
    """A next-fit allocator. It goes round the whole range before it reuses an address.

    Until then a freed allocation stays in the table, so that a dangling pointer is reported with where it was freed.
    """

    def __init__(self) -> None:
        self.table: AddressTable[Allocation] = AddressTable()
        self.live: set[Allocation] = set()
        self._freed: deque[Allocation] = deque()
        self._next = HEAP.start
        self.changes = 0
        """Counts the allocations that have come and gone."""

    def find_room(self, nbytes: int) -> int:
        gap = next((gap for most, gap in _GAPS if len(self.live) < most), 0)
        rounds = 0
        while gap and rounds < 2:
            address = -(-self._next // gap) * gap + gap + _LOW_BITS % gap
            in_the_way = self.table.overlapping(address - gap, address + nbytes + gap)
            if address + nbytes + gap > KERNEL_HEAP.start:
                self._next, rounds = HEAP.start, rounds + 1
            elif living := [other for other in in_the_way if other in self.live]:
                self._next = living[-1].address + living[-1].nbytes + 1
            else:
                for forgotten in in_the_way:
                    self.table.remove(forgotten)
                self._next = address + nbytes + 1
                return address
        raise InputError(f"the device has no room for another allocation, with {len(self.live):,} alive; free some")

    def add(self, allocation: Allocation) -> None:
        self.table.add(allocation)
        self.live.add(allocation)
        self.changes += 1

    def retire(self, allocation: Allocation) -> None:
        self.live.discard(allocation)
        self.changes += 1
        self._freed.append(allocation)
        if len(self._freed) > _MOST_FREED:
            self.table.remove(self._freed.popleft())
