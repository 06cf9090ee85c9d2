"""An object for each seat of each match, for agents that have only `act` and so may remember things in themselves."""

import copy
import gc
import io
import logging
import random
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from skyjo_env.agent import AGENT_FAULTS, Agent, AgentError, ask, declares, is_thread_safe, name_of, reset_agent
from skyjo_env.game import Game
from skyjo_env.generators import borrowed_globals, is_generator, seed_globals, torch_types
from skyjo_env.rules import Rules

MAX_BYTES = 4 * 2**30  # of all the copies of one agent
_TRIAL_MOVES = 80
_CODE = type, ModuleType, FunctionType, BuiltinFunctionType
_CHANNELS = io.IOBase, logging.Logger, type(threading.Lock()), type(threading.RLock())
_REMEDY = "give it act_batch(views), which keeps any memory by views.key"


def is_channel(part: object) -> bool:
    return issubclass(type(part), _CHANNELS)


def is_shared(part: object) -> bool:
    """Whether all copies of an agent use this one object: weights, generators, files and locks are no memory."""
    if type(part) is np.ndarray:
        return not part.flags.writeable
    return is_generator(part) or is_channel(part) or issubclass(type(part), torch_types("Parameter"))


def parts_of(agent: object) -> Iterator[Any]:
    """The objects that an agent holds, however deeply, but not those inside code or inside a shared one."""
    parts, seen = [agent], {id(agent)}
    for part in parts:
        yield part
        for inner in () if is_shared(part) else gc.get_referents(part):
            if id(inner) not in seen and not issubclass(type(inner), _CODE):
                seen.add(id(inner))
                parts.append(inner)


def copy_agent(agent: Agent, own_generators: bool = False) -> Agent:
    parts = list(parts_of(agent))
    own_generators |= declares(agent, "reset")  # then each copy seeds a generator of its own
    memo = {id(part): part for part in parts if is_shared(part) and not (own_generators and _has_state(part))}
    cells = _rebuild_closures(parts, memo)
    # deepcopy would ask an empty wrapper for `__setstate__`, and its `__getattr__` would then call itself for ever.
    wrappers = [part for part in parts if _forwards(type(part))]
    memo |= {id(wrapper): object.__new__(type(wrapper)) for wrapper in wrappers}
    for wrapper in wrappers:
        vars(memo[id(wrapper)]).update(copy.deepcopy(vars(wrapper), memo))
    copied = copy.deepcopy(agent, memo)
    for cell in cells:
        cell.cell_contents = copy.deepcopy(cell.cell_contents, memo)
    return copied


def _has_state(part: object) -> bool:
    return is_generator(part) and not issubclass(type(part), random.SystemRandom)


def _rebuild_closures(parts: list[Any], memo: dict[int, Any]) -> list[CellType]:
    """deepcopy shares functions, so a copy's `lambda: self.notes` would reach the original's notes.

    This puts a twin of each such function in `memo`, and returns the new cells, which still hold the original's parts.
    """
    own, cells = set(map(id, parts)), dict[int, CellType]()
    held = gc.get_referents(*(part for part in parts if not is_shared(part)))
    for function in (each for each in held if type(each) is FunctionType and each.__closure__):
        closure = function.__closure__ or ()
        for cell in closure:
            if own.intersection(map(id, gc.get_referents(cell))):
                cells.setdefault(id(cell), CellType(cell.cell_contents))
        if any(id(cell) in cells for cell in closure):
            closure = tuple(cells.get(id(cell), cell) for cell in closure)
            twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, closure)
            twin.__kwdefaults__, twin.__dict__ = function.__kwdefaults__, dict(vars(function))
            memo[id(function)] = twin
    return list(cells.values())


def _forwards(kind: Any) -> bool:
    plain = kind.__new__ is object.__new__ and kind.__dictoffset__ != 0
    return (
        plain and hasattr(kind, "__getattr__") and not (hasattr(kind, "__setstate__") or hasattr(kind, "__deepcopy__"))
    )


@dataclass(eq=False)
class Loan:
    """One seat's object, until `give_back`."""

    agent: Agent
    lender: "Copies"

    def give_back(self) -> None:
        self.lender.take_back(self)


# By the id of the object. Several environments may have been given the same one, and only one of them may play it.
_loans: weakref.WeakValueDictionary[int, Loan] = weakref.WeakValueDictionary()
_lending = threading.RLock()


class Copies:
    """Lends the agent itself while it is free, and otherwise copies of it as it was before it played.

    An object that comes back is lent again, so each goes from match to match as it would in a plain loop. `make`
    builds the agent anew, in case it cannot be copied.
    """

    def __init__(self, agent: Agent, name: str | None = None, make: Callable[[], Agent] | None = None) -> None:
        self.agent, self.name, self._make = agent, name or name_of(agent), make
        self._spare: list[Agent] = []
        self._remembers = not is_thread_safe(agent)
        self._template, self._obstacle, self._separate, self._seats_apart = None, "", False, False
        if self._remembers:
            try:
                self._template = copy_agent(agent)
            except AGENT_FAULTS as error:
                self._obstacle = repr(error)[:200]

    def twin(self) -> "Copies":
        """A lender whose objects never meet what this one's have seen; this one, if there can be no copies."""
        return self if self._template is None else Copies(self._copy(), self.name)

    def require(self, seats: int, rules: Rules, side_by_side: bool) -> None:
        """Raise ValueError unless it can take this many seats at once, in one match or in several."""
        if seats < 2 or not self._remembers:
            return
        size = sum(sys.getsizeof(part) + _tensor_bytes(part) for part in parts_of(self._copy()) if not is_shared(part))
        if size * seats > MAX_BYTES:
            raise self._refusal(f"{seats:,} copies of it would take {size * seats / 2**30:.0f} GiB")
        if side_by_side:
            self._check_separate(rules)

    def check_seats_apart(self, rules: Rules) -> None:
        """Raise ValueError if a copy moves otherwise once copies of it hold the other seats of its table."""
        if not self._remembers or self._seats_apart:
            return
        with borrowed_globals(0):
            together = self._trial(rules, matches=1)
            if together == self._trial(rules, matches=1) != self._trial(rules, matches=1, others=together):
                raise self._shared_memory()
        self._seats_apart = True

    def borrow(self, rules: Rules, seed: int) -> Loan:
        """An object for one seat of one match, reset with `seed`."""
        with _lending:
            holder = _loans.get(id(self.agent))
            if holder is None or not self._remembers:
                loan = _loans[id(self.agent)] = Loan(self.agent, self)
            else:
                if holder.lender is not self:
                    self._check_separate(rules)
                loan = Loan(self._spare.pop() if self._spare else self._copy(), self)
        reset_agent(loan.agent, seed, self.name)
        return loan

    def take_back(self, loan: Loan) -> None:
        with _lending:
            if loan.agent is not self.agent:
                self._spare.append(loan.agent)
            elif _loans.get(id(self.agent)) is loan:
                del _loans[id(self.agent)]

    def _copy(self, own_generators: bool = False) -> Agent:
        if self._template is not None:
            return copy_agent(self._template, own_generators)
        if self._make is None or (made := self._make()) is self.agent:
            raise self._refusal(f"it cannot be copied ({self._obstacle})", "make copy.deepcopy work on it")
        return made

    def _check_separate(self, rules: Rules) -> None:
        """Memory in a class, a module or a closure is not copied. It shows as moves that another match disturbs."""
        if self._separate:
            return
        with borrowed_globals(0):
            alone = self._trial(rules, matches=1)
            if alone == self._trial(rules, matches=1) != self._trial(rules, matches=2):
                raise self._shared_memory()
        self._separate = True

    def _shared_memory(self) -> ValueError:
        return self._refusal("its copies share their memory", "keep that in the instance, as self.notes")

    def _trial(self, rules: Rules, matches: int, others: Sequence[int] = ()) -> list[int]:
        """The first match's moves, when so many are played by turns, with a new copy in each seat.

        Given the moves of `others`, only the first seat is asked, for as long as it keeps to them.
        """
        games = [Game(rules, 0, match=match, purpose="trial") for match in range(matches)]
        seated = [[self._copy(own_generators=True) for _ in range(rules.num_players)] for _ in games]
        for agent in (agent for agents in seated for agent in agents):
            reset_agent(agent, 0, self.name)
        try:
            for move in range(_TRIAL_MOVES):
                for game, agents in zip(games, seated, strict=True):
                    seed_globals(move)
                    if others and (move == len(others) or game.actions != others[:move]):
                        return game.actions
                    if others and game.player:
                        game.step(others[move])
                    elif game.player is not None:
                        game.step(ask(agents[game.player], game.view(game.player)))
        except AgentError:
            pass  # if it fails alone too, its real matches will say why
        return games[0].actions

    def _refusal(self, reason: str, remedy: str = "") -> ValueError:
        return ValueError(
            f"agent {self.name!r} has to take several seats at once, each with a memory of its own, but {reason}: "
            f"{remedy and f'{remedy}, or '}{_REMEDY}; or, if it remembers nothing, give it thread_safe = True"
        )


def _tensor_bytes(part: Any) -> int:
    return int(part.nbytes) if issubclass(type(part), torch_types("Tensor")) else 0
