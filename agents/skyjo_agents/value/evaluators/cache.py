"""A transposition table in front of an evaluator, which also counts a search's work."""

import numpy as np

from skyjo_agents.value.architecture import OUTPUTS
from skyjo_agents.value.evaluators.queue import CAPACITY, QUERY, Evaluator
from skyjo_env.engine.chance import derive
from skyjo_env.engine.state import Array
from skyjo_env.jit import assign, kernel

QUERY_COST = 6_000  # making and looking up a query takes about as long as this many weights
_SLOTS = 1 << 16
_FIRST_WORD = QUERY.fields["table"][1] // 8  # type: ignore[index]  # what follows says what is asked
_ODD = -0x61C8864680B583EB


class CachedEvaluator:
    """Rollouts from one root meet the same afterstates, and most ways for a round to end give the same totals."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.style, self.cost, self._evaluator = evaluator.style, evaluator.cost, evaluator
        self._keys, self._outputs = np.zeros(_SLOTS, np.int64), np.empty((_SLOTS, OUTPUTS), np.float32)
        self._new, self._kept = np.zeros(CAPACITY, QUERY), 0
        self.work = 0
        """In weights, as `cost` is."""

    def evaluate(self, queries: Array) -> Array:
        if self._kept > _SLOTS // 2:
            self._keys[:], self._kept = 0, 0
        slots, new_slots = np.empty((2, len(queries)), np.int64)
        words = queries.view(np.int64).reshape(len(queries), -1)
        if count := _look_up(queries, words, self._keys, slots, self._new, new_slots):
            self._outputs[new_slots[:count]] = self._evaluator.evaluate(self._new[:count])
        self._kept, self.work = self._kept + count, self.work + count * self.cost + len(queries) * QUERY_COST
        return self._outputs.take(slots, axis=0)


@kernel
def _look_up(queries: Array, words: Array, keys: Array, slots: Array, new: Array, new_slots: Array) -> int:
    """Find each query's slot. Those that had none are listed in `new`, and counted."""
    count = 0
    for row in range(len(queries)):
        key = 0
        for index in range(_FIRST_WORD, words.shape[1]):
            key = (key ^ words[row, index]) * _ODD
            key ^= key >> 32 & 0xFFFFFFFF
        key = derive(key, 0) | 1
        slot = key >> 1 & _SLOTS - 1
        while keys[slot] and keys[slot] != key:
            slot = slot + 1 & _SLOTS - 1
        if not keys[slot]:
            assign(new[count], queries[row])
            keys[slot], new_slots[count], count = key, slot, count + 1
        slots[row] = slot
    return count
