"""Giving each seat its own instance of an agent, so that an agent with a memory never mixes up its matches.

This is needed only for agents without `act_batch`.
"""

import copy
import io
import logging
import pickle
import random
import threading
import weakref
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from skyjo_env.agent import AGENT_FAULTS, Agent, declares, is_batched, is_thread_safe, name_of, reset_agent
from skyjo_env.generators import torch_types

MAX_BYTES = 4 * 2**30  # the most memory that all the copies of one agent may take
_CODE = type, ModuleType, CodeType
_CHANNELS = io.IOBase, logging.Logger, type(threading.Lock()), type(threading.RLock()), random.SystemRandom
_GENERATORS = random.Random, np.random.Generator, np.random.RandomState


class _Template(pickle.Pickler):
    """A snapshot of an agent, from which copies are made by pickling.

    The copies share the agent's code, torch parameters, read-only arrays, locks and files. They also share its random
    generators, unless the agent has a `reset` that can seed each copy's own. Everything else is copied.
    """

    def __init__(self, agent: Agent) -> None:
        super().__init__(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        generators = () if declares(agent, "reset") else (*_GENERATORS, *torch_types("Generator"))
        self._shared_types = *_CODE, *_CHANNELS, *generators, *torch_types("Parameter")
        self._shared: dict[int, object] = {}
        self.nbytes = 0
        self.dump(agent)
        self._pickled = stream.getvalue()
        self.nbytes += len(self._pickled)

    def persistent_id(self, part: Any) -> int | None:
        if (
            issubclass(type(part), self._shared_types)
            or (type(part) is FunctionType and not part.__closure__)
            or (type(part) is np.ndarray and not part.flags.writeable)
        ):
            self._shared[id(part)] = part
        return id(part) if id(part) in self._shared else None

    def reducer_override(self, part: Any) -> Any:
        kind: Any = type(part)
        if kind is FunctionType:  # closures are copied, so that a copy's `lambda: self.notes` reads its own notes
            self._shared[id(part.__globals__)] = part.__globals__
            arguments = part.__code__, part.__globals__, part.__name__, part.__defaults__, part.__closure__
            return FunctionType, arguments, (vars(part), {"__kwdefaults__": part.__kwdefaults__})
        if kind is CellType:
            return CellType, (), (None, {"cell_contents": part.cell_contents})
        if hasattr(kind, "__deepcopy__"):  # this includes arrays and tensors
            frozen = [copy.deepcopy(part)]
            self.nbytes += part.nbytes if hasattr(kind, "nbytes") else 0
            self._shared[id(frozen)] = frozen
            return _deep_copy, (frozen,)
        if hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__") and kind.__reduce__ is object.__reduce__:
            # Without `_fill`, pickle would look up `__setstate__` through the `__getattr__` of a still empty wrapper.
            return *object.__reduce_ex__(part, 2), _fill
        return NotImplemented

    def copy(self) -> Agent:
        shared = self._shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, identity: int) -> object:
                return shared[identity]

        copied: Agent = Unpickler(io.BytesIO(self._pickled)).load()
        return copied


def _deep_copy(frozen: list[object]) -> object:
    return copy.deepcopy(frozen[0])


def _fill(wrapper: object, state: Any) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    for name, value in ((attributes or {}) | slots).items():
        object.__setattr__(wrapper, name, value)


def copy_agent(agent: Agent) -> Agent:
    """Return a copy of the agent, so that what one of them remembers does not affect the other.

    The two share their code, torch parameters and the other parts that `_Template` lists.
    """
    return _Template(agent).copy()


# For the id of each agent that is in a seat, the `Copies` that seated it. Several environments may share one agent.
_seated_by: weakref.WeakValueDictionary[int, "Copies"] = weakref.WeakValueDictionary()
_seating = threading.RLock()


class Copies:
    """A pool of instances of one agent, so that every seat that the agent plays has its own.

    The original agent is used while it is free. Further instances are built by `make`, if that returns new objects, and
    are otherwise copies of the agent as it was before it played. A released instance is used again, so it keeps its
    memory from match to match, as it would in a plain loop.
    """

    def __init__(self, agent: Agent, name: str | None = None, make: Callable[[], Agent] | None = None) -> None:
        self.agent = agent
        self.name = name or name_of(agent)
        self._make = make
        self._spare: list[Agent] = []
        self._remembers = not is_thread_safe(agent)
        self._template = None
        self._obstacle = ""
        try:
            self._template = _Template(agent) if self._remembers else None
        except AGENT_FAULTS as error:
            self._obstacle = repr(error)[:200]

    def twin(self) -> "Copies":
        """Return a second pool of instances of the agent, which share no mutable state with this pool's instances.

        If the agent is `thread_safe` or cannot be copied, return this pool itself.
        """
        other = self._new() if self._remembers else None
        return self if other is None else Copies(other, self.name, self._make)

    def require(self, seats: int) -> None:
        """Raise ValueError unless the pool can supply `seats` instances of the agent at once."""
        if seats > 1 and self._remembers:
            if self._template and (size := seats * self._template.nbytes) > MAX_BYTES:
                raise self._refusal(f"{seats:,} copies of it would take {size / 2**30:.0f} GiB")
            self._spare = self._spare or [self._another()]

    def acquire(self, seed: int) -> Agent:
        """Return an instance of the agent for one seat of one match, after calling its `reset` with `seed`."""
        with _seating:
            if self._remembers and id(self.agent) in _seated_by:
                agent = self._spare.pop() if self._spare else self._another()
            else:
                agent = self.agent
                _seated_by[id(self.agent)] = self
        reset_agent(agent, seed, self.name)
        return agent

    def release(self, agent: Agent) -> None:
        """Take back an instance whose match has ended, so that it can be used again."""
        with _seating:
            if agent is self.agent:
                _seated_by.pop(id(agent), None)
            else:
                self._spare.append(agent)

    def _new(self) -> Agent | None:
        if self._make and (made := self._make()) is not self.agent:
            return made
        return self._template.copy() if self._template else None

    def _another(self) -> Agent:
        if (agent := self._new()) is None:
            raise self._refusal(f"it cannot be copied ({self._obstacle})")
        return agent

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"agent {self.name!r} has to take several seats at once, each with a memory of its own, but {reason}: "
            "give its class instead; or give it act_batch(views), which keeps any memory by views.key; "
            "or, if it remembers nothing, give it thread_safe = True"
        )


def playable(agent: Agent, make: Callable[[], Agent] | None = None) -> Agent | Copies:
    """Return the agent if it has `act_batch`, or else a `Copies`, which is a pool with an instance for each seat.

    Either result can play many seats at once.
    """
    return agent if is_batched(agent) else Copies(agent, make=make)
