"""Synchronisation through memory: the release and acquire patterns of the PTX manual, section 8.8.

    writer: data = 1; fence; flag = 1        reader: while (!flag); fence; use(data)

The writer's fence and its strong store are a *release*. The reader's strong load *observes* that release, and its
fence *acquires* it. `st.release` and `ld.acquire` have the fence built in, for their own word only.
"""

from __future__ import annotations

from itertools import repeat

import numpy as np

from gpusim.analysis.clocks import Clocks, pick
from gpusim.analysis.releases import EMPTY, Moment, ReleaseGraph
from gpusim.analysis.vectors import NEVER
from gpusim.gpus import WARP_SIZE
from gpusim.machine.batch import Batch
from gpusim.machine.memory import Access
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Effects, MemoryScope


class _Scope:
    """What the fences of one scope, or of a wider one, have done. Each array has an item for each lane of a batch."""

    def __init__(self, lanes: int, scope: MemoryScope) -> None:
        self.scope = scope
        self.own, self.warp, self.block = np.full((3, lanes), NEVER, np.int32)
        """The times up to which the lane has fenced its own accesses, those of its warp, and those of its block."""
        self.shown: Array | None = None
        """The time up to which the lane's accesses were fenced when it last synchronised."""
        self.observed, self.passed_on = np.full((2, lanes), EMPTY, np.int32)
        """The releases that its next fence will acquire, and those that it had acquired at its last."""

    def includes(self, effects: Effects) -> bool:
        return effects.scope.value >= self.scope.value


class Signals:
    """One batch's fences and strong accesses. Lanes are numbered through the batch."""

    def __init__(self, batch: Batch, graph: ReleaseGraph, scopes: list[MemoryScope]) -> None:
        self._batch, self.graph, self._width = batch, graph, batch.shape[1]
        lanes = batch.shape[0] * self._width
        self._scopes = [_Scope(lanes, scope) for scope in scopes]
        self.acquired = np.full(lanes, EMPTY, np.int32)
        self.released_at = np.full(lanes, NEVER, np.int32)
        """When each lane last fenced or released."""
        self._snapshot: Array | None = np.full((1, 1), EMPTY, np.int32)
        self._has_news = False
        """Whether there is anything to share at a barrier."""

    def snapshot(self) -> Array:
        """(blocks, threads): a copy of `acquired` that does not change."""
        if self._snapshot is None:
            self._snapshot = self.acquired.reshape(self._batch.shape).copy()
        return self._snapshot

    def _lanes(self, mask: Array) -> Array:
        return np.flatnonzero(np.broadcast_to(mask, self._batch.shape))

    def _acquire(self, lanes: Array, sets: Array) -> None:
        if sets.any():
            self.acquired[lanes] = self.graph.union(self.acquired[lanes], sets)
            self._snapshot, self._has_news = None, True

    def acquired_by_block(self, mask: Array) -> Array:
        """(blocks,): all that any of these lanes has acquired, for an mbarrier to pass on."""
        return self.graph.union_of_rows(np.where(mask, self.acquired.reshape(self._batch.shape), EMPTY))

    def take(self, mask: Array, by_block: Array) -> None:
        lanes = self._lanes(mask)
        self._acquire(lanes, by_block[lanes // self._width])

    def fence(self, effects: Effects, mask: Array, clocks: Clocks, time: int) -> None:
        """A fence is cumulative: it covers its own thread's accesses, and those of others that the thread knows."""
        lanes, scopes = self._lanes(mask), [scope for scope in self._scopes if scope.includes(effects)]
        if effects.acquires:
            for scope in scopes:
                self._acquire(lanes, scope.observed[lanes])
                scope.observed[lanes] = EMPTY
        if effects.releases:
            row, thread = np.divmod(lanes, self._width)
            self.released_at[lanes], self._has_news = time, True
            for scope in scopes:
                scope.own[lanes], scope.passed_on[lanes] = time, self.acquired[lanes]
                scope.warp[lanes] = pick(clocks.lanes, row, thread).max(axis=-1)
                learnt = pick(clocks.vectors.latest, row, thread) if clocks.vectors else NEVER
                scope.block[lanes] = np.maximum(pick(clocks.warps, row, thread).max(axis=-1), learnt)

    def share(self, givers: Array, takers: Array, width: int) -> None:
        """Lanes synchronise, within each run of `width` lanes. What any has fenced or acquired now holds for all."""
        if not self._has_news:
            return
        gives, takes = (np.broadcast_to(mask, self._batch.shape).reshape(-1, width) for mask in (givers, takers))
        runs = np.flatnonzero(takes.any(axis=1))
        gives, takes = gives[runs], takes[runs]

        def offered(values: Array, nothing: int) -> Array:
            return np.where(gives, values.reshape(-1, width)[runs], nothing)

        def hand_out(values: Array, shared: Array) -> None:
            by_run = values.reshape(-1, width)
            by_run[runs] = np.where(takes, shared[:, None], by_run[runs])

        for sets in (self.acquired, *(s for scope in self._scopes for s in (scope.observed, scope.passed_on))):
            if (theirs := offered(sets, EMPTY)).any():
                hand_out(sets, self.graph.union_of_rows(theirs))
                self._snapshot = None
        for scope in self._scopes:
            hand_out(scope.block, offered(scope.block, NEVER).max(axis=1))
            by_warp = offered(scope.warp, NEVER).reshape(-1, WARP_SIZE).max(axis=1).repeat(WARP_SIZE)
            fenced = np.maximum(offered(scope.own, NEVER), by_warp.reshape(gives.shape))
            if fenced.max() > NEVER:
                scope.shown = np.full_like(scope.own, NEVER) if scope.shown is None else scope.shown
                by_run = scope.shown.reshape(-1, width)
                by_run[runs] = np.maximum(by_run[runs], fenced)
        self._has_news = not (width == self._width and givers is takers is self._batch.live)

    def access(self, effects: Effects, access: Access, stores: Array, observes: bool, clocks: Clocks) -> None:
        """A strong access. `stores` has the lanes that store; a compare-and-swap that fails does not."""
        region = access.region
        lanes = self._lanes(access.mask)
        row, thread = np.divmod(lanes, self._width)
        offset = np.broadcast_to(pick(access.offset, row, thread), lanes.shape)
        storing = np.broadcast_to(pick(stores, row, thread), lanes.shape)
        for scope in self._scopes:
            latest = self.graph.latest.setdefault((region.address, scope.scope), {})
            has_fenced = (scope.own[lanes] > NEVER) | (scope.block[lanes] > NEVER) | (scope.shown is not None)
            releasing = storing & (has_fenced | (effects.releases and scope.includes(effects)))
            if not latest and not releasing.any():
                continue
            word = offset + self._copy_of_word(scope.scope, access, row) * region.nbytes
            turn = np.argsort(word, kind="stable")
            in_turn = lanes[turn]
            seen = self._take_turns(scope, effects, latest, word[turn], in_turn, releasing[turn], clocks)
            if observes and effects.acquires and scope.includes(effects):
                self._acquire(in_turn, seen)
            elif observes and seen.any():
                scope.observed[in_turn], self._has_news = self.graph.union(scope.observed[in_turn], seen), True

    def _copy_of_word(self, scope: MemoryScope, access: Access, row: Array) -> Array | int:
        """A fence of block or cluster scope reaches no further, so there each has its own sequences."""
        size, block = self._batch.geometry.cluster_blocks, row + self._batch.blocks.start
        if access.region.is_scratch:
            owner = block if access.owners is None else access.owners[row, 0] + self._batch.blocks.start
            return block * size + owner % size if scope is MemoryScope.BLOCK else owner
        return block if scope is MemoryScope.BLOCK else block // size if scope is MemoryScope.CLUSTER else 0

    def _take_turns(
        self,
        scope: _Scope,
        effects: Effects,
        latest: dict[int, int],
        word: Array,
        lanes: Array,
        releasing: Array,
        clocks: Clocks,
    ) -> Array:
        """Lanes are sorted into a queue for each word. Returns the release that each finds there on its turn."""
        is_first = np.ones(len(word), bool)
        is_first[1:] = word[1:] != word[:-1]
        words, queue = word[is_first].tolist(), np.cumsum(is_first) - 1
        found = np.fromiter(map(latest.get, words, repeat(EMPTY)), np.int32, len(words))[queue]
        if effects.stores_to and not effects.loads_from:
            return self._store(scope, effects, latest, word, lanes, releasing, found, clocks)
        if not releasing.any():
            return np.asarray(found)
        # An atomic continues the sequence that it finds.
        releases_before = np.cumsum(releasing) - releasing
        follows_one = releases_before > releases_before[is_first][queue]
        seen = np.where(follows_one, self.graph.count + releases_before - 1, found).astype(np.int32)
        new = self._release(scope, effects, lanes[releasing], seen[releasing], clocks)
        latest.update(zip(*_last_of_each(word[releasing], new)))
        return np.asarray(seen)

    def _store(
        self,
        scope: _Scope,
        effects: Effects,
        latest: dict[int, int],
        word: Array,
        lanes: Array,
        releasing: Array,
        found: Array,
        clocks: Clocks,
    ) -> Array:
        """A store begins a new sequence, unless the last release there is its own or is one that it passes on."""
        is_own = self.graph.nodes["thread"][found] == lanes + self._batch.blocks.start * self._width
        stored = np.where(is_own | (scope.passed_on[lanes] == found), found, EMPTY)
        if releasing.any():
            stored[releasing] = self._release(scope, effects, lanes[releasing], stored[releasing], clocks)
        latest.update(zip(*_last_of_each(word, stored)))
        return found

    def _release(self, scope: _Scope, effects: Effects, lanes: Array, previous: Array, clocks: Clocks) -> Array:
        """Add a release for each lane, after `previous` in its sequence. That may be the release of the lane before."""
        graph, batch, width, time = self.graph, self._batch, self._width, self._batch.run.time
        first, new = graph.count, graph.add(len(lanes))
        number, position, nodes = np.arange(first, graph.count), np.arange(len(lanes)), graph.nodes
        new["thread"], new["time"], new["moment"] = lanes + batch.blocks.start * width, time, len(graph.moments)
        if effects.releases and scope.includes(effects):
            new["own"] = new["warp"] = new["block"] = time
            passed_on = self.acquired[lanes]
        else:
            new["own"], new["warp"], new["block"] = scope.own[lanes], scope.warp[lanes], scope.block[lanes]
            passed_on = scope.passed_on[lanes]
        self.released_at[lanes] = time

        # Lanes that follow one another share the sequence of the first of them, their leader.
        leads = previous < first
        leader = np.maximum.accumulate(np.where(leads, position, 0))
        before = previous[leader]
        new["sequence"] = np.where(before == EMPTY, number[leader], nodes["sequence"][before])

        # Link only to releases that pass on something new, so that a search skips the rest.
        is_news = (passed_on != EMPTY) & (nodes["sequence"][passed_on] != new["sequence"])
        is_news[1:] &= leads[1:] | (passed_on[1:] != passed_on[:-1])
        new["left"] = np.where(is_news, passed_on, EMPTY)
        last_news = np.full(len(lanes), -1)
        last_news[1:] = np.maximum.accumulate(np.where(is_news, position, -1))[:-1]
        older_news = np.where(nodes["left"][before] != EMPTY, before, nodes["right"][before])
        new["right"] = np.where(last_news >= leader, first + last_news, older_news)

        cluster = width * batch.geometry.cluster_blocks
        start, stop = int(lanes.min()) // cluster * cluster, (int(lanes.max()) // cluster + 1) * cluster
        shown = None if scope.shown is None else scope.shown[start:stop].copy()
        graph.moments.append(Moment(clocks, batch.blocks.start, shown, batch.blocks.start * width + start))
        return number


def _last_of_each(words: Array, values: Array) -> tuple[list[int], list[int]]:
    """`words` is sorted. Each distinct one, and the last of its values."""
    is_last = np.ones(len(words), bool)
    is_last[:-1] = words[1:] != words[:-1]
    return words[is_last].tolist(), values[is_last].tolist()
