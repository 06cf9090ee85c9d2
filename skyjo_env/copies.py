"""An instance for each seat, for agents that have only `act` and so may remember things in themselves."""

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

MAX_BYTES = 4 * 2**30  # of all the copies of one agent
_CODE = type, ModuleType, CodeType
_CHANNELS = io.IOBase, logging.Logger, type(threading.Lock()), type(threading.RLock()), random.SystemRandom
_GENERATORS = random.Random, np.random.Generator, np.random.RandomState


class _Template(pickle.Pickler):
    """An agent as it is now, from which copies are made.

    They share its code, torch parameters, read-only arrays, locks and files; and its generators, unless it has a
    `reset` to seed them by. All else is their own.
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
        if kind is FunctionType:  # a copy's `lambda: self.notes` must reach the copy's notes
            self._shared[id(part.__globals__)] = part.__globals__
            arguments = part.__code__, part.__globals__, part.__name__, part.__defaults__, part.__closure__
            return FunctionType, arguments, (vars(part), {"__kwdefaults__": part.__kwdefaults__})
        if kind is CellType:
            return CellType, (), (None, {"cell_contents": part.cell_contents})
        if hasattr(kind, "__deepcopy__"):  # arrays and tensors among them
            frozen = [copy.deepcopy(part)]
            self.nbytes += part.nbytes if hasattr(kind, "nbytes") else 0
            self._shared[id(frozen)] = frozen
            return _deep_copy, (frozen,)
        if hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__") and kind.__reduce__ is object.__reduce__:
            return *object.__reduce_ex__(part, 2), _fill  # or the empty wrapper is asked for `__setstate__`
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
    return _Template(agent).copy()


# Who has seated an object, by its id. Several environments may have been given the same one.
_seated_by: weakref.WeakValueDictionary[int, "Copies"] = weakref.WeakValueDictionary()
_seating = threading.RLock()


class Copies:
    """Seats the agent itself while it is free, and otherwise further instances, as it was before it played.

    They are built by `make` if that gives new ones, and are copies if not. An instance that is released is seated
    again, so each goes from match to match as it would in a plain loop.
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
        """Instances that never meet what these have seen; these, if there can be no others."""
        other = self._new() if self._remembers else None
        return self if other is None else Copies(other, self.name, self._make)

    def require(self, seats: int) -> None:
        """Raise ValueError unless it can take this many seats at once."""
        if seats > 1 and self._remembers:
            if self._template and (size := seats * self._template.nbytes) > MAX_BYTES:
                raise self._refusal(f"{seats:,} copies of it would take {size / 2**30:.0f} GiB")
            self._spare = self._spare or [self._another()]

    def acquire(self, seed: int) -> Agent:
        """An instance for one seat of one match, reset with `seed`."""
        with _seating:
            if self._remembers and id(self.agent) in _seated_by:
                agent = self._spare.pop() if self._spare else self._another()
            else:
                agent = self.agent
                _seated_by[id(self.agent)] = self
        reset_agent(agent, seed, self.name)
        return agent

    def release(self, agent: Agent) -> None:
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
    """The agent in a form that can take many seats at once."""
    return agent if is_batched(agent) else Copies(agent, make=make)
