"""`Batch`, which steps many matches in one compiled call, for self-play or against opponents."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.moves import PASS, first_illegal, step_and_log
from skyjo_env.engine.observation import KINDS, TOKENS, Observation, empty_observations, observe
from skyjo_env.engine.rewards import pay
from skyjo_env.engine.rules import legal_actions
from skyjo_env.engine.state import ACTIONS, NOBODY, OVER, Array
from skyjo_env.envs.start import Positions, Start, start_options
from skyjo_env.envs.threads import MAX_WORKERS, in_threads, split
from skyjo_env.envs.transitions import (
    Decisions,
    Transitions,
    charge_replaced,
    close_gaps,
    complete_decision,
    complete_matches,
    empty_rows,
    no_decisions,
    open_decision,
    prefetch_decisions,
)
from skyjo_env.illegal import MASK_ADVICE, IllegalMode, replace_illegal
from skyjo_env.jit import kernel
from skyjo_env.jit.primitives import copy_row, write_bits
from skyjo_env.opponents import ANY_SEAT, Opponents, Seating
from skyjo_env.records.integrity import as_bytes, restore_array
from skyjo_env.rules import Rules
from skyjo_env.runner import FINISHED, Runner
from skyjo_env.spaces import Reward, privileged_states, reward_kind
from skyjo_env.views import Views, prefetch_game

_BLOCK = 32  # for tokens, this many games move and are then observed: two short loops are faster than one long one


@dataclass(frozen=True)
class Step:
    """What a `Batch` returns from `reset`, `step` and `observe`, with a row for each of its `size` games.

    Every step has new arrays, so they are safe to keep.
    """

    observation: Array
    """`[size, n]`, the observation of the player to move. It is float32, or int8 for tokens."""
    action_mask: Array
    """`[size, 26]` int8, with 1 for each legal action of the player to move."""
    player: Array
    """`[size]` int64, the seat of the player to move."""
    rewards: Array
    """`[size, players]` float32, the reward that this step paid to each seat."""
    round_over: Array
    """`[size]` bool, whether this step ended a round."""
    done: Array
    """`[size]` bool, whether this step ended a match. The observation is then the first of the next match."""
    totals: Array
    """`[size, players]` int32, each seat's points in the match. Where `done`, they are those of the ended match."""
    transitions: Transitions | None = None
    """The transitions that this step completed, if the batch was made with `transitions=True`."""
    illegal: Array | None = None
    """`[size]` bool, whether the action was replaced. Only `step` sets it, and only under `illegal="random"`."""
    played_action: Array | None = None
    """`[size]` int64, the action that was really played. It is set whenever `illegal` is."""


class Rounds(NamedTuple):
    """The last scored round of each game in a `Batch`."""

    scores: Array
    """`[size, players]`, each seat's score in points, after any doubling."""
    turns: Array
    """`[size]`, the round's length, as the mean number of turns for each player."""


class Batch:
    """Many matches that are stepped together in one compiled call, and restart as they end.

    By default the caller moves for every seat, as in self-play. A seed names a series of matches, of which game `i`
    plays numbers `i`, `i + size`, `i + 2 * size` and so on. Match number `m` is `Game(rules, seed, match=m)`.

    Args:
        rules: The rules of all the games.
        size: The number of games, 1 to 10,000,000. Other libraries call it `num_envs`.
        seed: An integer from 0 to 2**128 - 1 that decides every deal. By default, a random one.
        opponents: Who plays the other seats, in any form that `SingleEnv` takes. The caller then has one seat, drawn
            for each match, and a step runs until that seat's next move.
        reward: `"margin"`, `"win"` or `"score"`, as for `SkyjoEnv`.
        illegal: `"raise"`, `"random"` or `"forfeit"`, as for `SkyjoEnv`.
        illegal_penalty: The cost of an action that `illegal="random"` replaces, as for `SkyjoEnv`.
        purpose: A label that is hashed with the seed, so that the same seed deals other matches for another purpose.
        observation: `"full"`, `"no_counts"` or `"tokens"`, as for `SkyjoEnv`.
        position: A position or a sampler from which every match starts, as for `SkyjoEnv`.
        transitions: If True, each `Step` also has the `Transitions` that it completed, ready for a replay buffer. This
            is for self-play, and cannot be combined with `opponents`.
        workers: The number of threads among which each step's games are divided. It changes no result.

    Attributes:
        rules: The `Rules` of all the games.
        size: The number of games.

    Raises:
        ValueError: If an argument is invalid.

    Example:
        >>> from skyjo_env import Batch, Rules
        >>> batch = Batch(Rules(num_players=4), size=16, seed=0)
        >>> step = batch.reset()
        >>> step = batch.step(step.action_mask.argmax(axis=1))  # each game's first legal action
        >>> step.observation.shape, step.rewards.shape
        ((16, 280), (16, 4))
    """

    def __init__(
        self,
        rules: Rules = Rules(),  # noqa: B008 (frozen)
        size: int = 1024,
        seed: int | None = None,
        *,
        opponents: Opponents | None = None,
        reward: Reward = "margin",
        illegal: IllegalMode = "raise",
        illegal_penalty: float | None = None,
        purpose: str = "play",
        observation: Observation = "full",
        position: Positions = None,
        transitions: bool = False,
        workers: int = 1,
    ) -> None:
        if transitions and opponents is not None:
            raise ValueError("transitions=True is for self-play: with opponents, each step already is one transition")
        self.runner = Runner(
            rules,
            size,
            [None],
            reward=reward,
            illegal=illegal,
            illegal_penalty=illegal_penalty,
            record=opponents is not None,
        )
        self.rules = rules
        self.size = self.runner.size
        self.games = self.runner.matches.games
        self.matches = np.arange(-self.size, 0, dtype=np.int64)  # each game's match number; negative before a reset
        self._seating = None if opponents is None else Seating(self.runner, opponents)
        self._reward = reward_kind(reward, rules)
        self._illegal = self.runner.illegal
        self._purpose = purpose
        self._stream = checks.stream(seed, purpose)
        self._kind = checks.observation(observation)
        self._spans = split(self.size, checks.integer("workers", workers, 1, MAX_WORKERS))
        self._decisions = no_decisions(self.size, rules.num_players, self._kind) if transitions else None
        self._legal = np.zeros(self.size, np.int32)  # each game's legal actions as a bit mask; 0 until it is observed
        self._ready = False
        self._seed_opponents(seed)
        self.set_position(position)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Step:
        """Start a new match in every game.

        A seed determines a numbered series of matches, each with its own deals. A position is a `Position` or a `View`
        of a match in progress. A sampler is a function that takes a numpy `Generator` and returns a position for one
        match.

        Args:
            seed: Start the first matches of this seed's series. Without a seed, every game starts its next match.
            options: Settings for these matches only. `"position"` is a position or a sampler to start from. `"deck"` is
                a list of the first cards to deal, as for `Game`.

        Returns:
            The first step, with rewards of 0.

        Raises:
            ValueError: If the seed, the position or the deck is invalid.
        """
        start = self._start.overridden(**start_options(options))
        stream = self._stream
        matches = self.matches + self.size
        if seed is not None:
            stream = checks.stream(seed, self._purpose)
            matches = np.arange(self.size)
        self._seed_opponents(seed)
        self._deal(np.arange(self.size), stream, matches, start)
        if self._decisions is not None:
            self._decisions.actions[:] = PASS  # drop the open decisions, since their matches are abandoned
        return self.observe()

    def observe(self) -> Step:
        """Return the current observations and masks of all games, as a `Step` with rewards of 0. No game moves."""
        self._require_reset()
        return self._step(np.full(self.size, PASS))

    def step(self, actions: Array) -> Step:
        """Play one action in every game.

        Args:
            actions: `[size]` integers from 0 to 25, each for that game's player to move.

        Returns:
            The rewards of these moves, and the next observations.

        Raises:
            IllegalAction: If an action is not an integer from 0 to 25, or the mask forbids it under `illegal="raise"`.
                No game moves then.
            AgentError: If an opponent raises an exception or moves illegally.
            RuntimeError: If `reset` has not been called.
        """
        self._require_reset()
        if self._illegal.replaces:
            return self._replace_and_move(checks.actions(actions, self.size))
        actions = checks.one_for_each(actions, self.size, "games")
        if not _all_legal(self._legal, actions):
            checks.actions(actions, self.size)
            if self._illegal.raises and (game := first_illegal(self.games, actions)) != NOBODY:
                raise IllegalAction(f"game {game}: {self.views()[game].refusal(actions[game])}. {MASK_ADVICE}")
        return self._move(actions)

    def _replace_and_move(self, chosen: Array) -> Step:
        played = replace_illegal(self.games, chosen)
        offenders = np.where(played.illegal, self.games["table"]["to_move"], NOBODY)
        step = self._move(played.played_action.copy())
        step.rewards[played.illegal, offenders[played.illegal]] -= self._illegal.penalty
        if self._decisions is not None and step.transitions is not None:
            charge_replaced(self._decisions, step.transitions, offenders, chosen, self._illegal.penalty)
        return dataclasses.replace(step, **played._asdict())

    def _move(self, actions: Array) -> Step:
        if self._seating:
            return self._step_with_opponents(actions)
        step = self._step(actions)
        if self._start.position is None or not len(ended := np.flatnonzero(step.done)):
            return step
        self._deal(ended, self._stream, self.matches[ended], self._start)  # the compiled step cannot call a sampler
        views = self.views(ended)
        step.observation[ended] = views.observation(KINDS[self._kind])
        step.action_mask[ended] = views.action_mask()
        step.player[ended] = views.tables["to_move"]
        return step

    def views(self, rows: Array | slice = slice(None)) -> Views:
        """Return what the player to move knows in each game, as the `Views` that an agent's `act_batch` takes.

        Args:
            rows: The games to include, as indices, booleans or a slice. By default, all.
        """
        self._require_reset()
        return self.runner.log.views(self.rules, self.games, np.arange(self.size)[rows])

    def privileged_state(self) -> Array:
        """Return, for a critic, the full observation of each game's player to move followed by the hidden cards.

        Never give it to a policy, which would then be cheating.

        Returns:
            A float32 array with a row for each game, whose parts `privileged_slices` locates.
        """
        self._require_reset()
        return privileged_states(self.rules, self.games, self.games["table"]["to_move"])

    def last_rounds(self) -> Rounds:
        """Return each seat's score in each game's last scored round, and that round's mean number of turns per player.

        Read a game's row after a step whose `Step.round_over` is True for that game.
        """
        scored = self.games["scored"]
        players = self.rules.num_players
        return Rounds(scored["scores"][:, :players].copy(), scored["turns"] / players)

    def set_position(self, position: Positions) -> None:
        """Choose the game state from which each game's next matches start.

        A position is a `Position` or a `View` of a match in progress. A sampler is a function that takes a numpy
        `Generator` and returns a position for one match.

        Args:
            position: A position or a sampler, as for the constructor, or None for a new deal.
        """
        self._start = Start(self.rules, position)

    def state_dict(self) -> dict[str, Any]:
        """Return the state of all the games as arrays and plain values, for `load_state_dict`.

        The state includes the hidden cards.
        """
        self._require_reset()
        state = self.runner.state_dict() | {"matches": self.matches.copy(), "stream": self._stream}
        if self._decisions is not None:
            state["decisions"] = [as_bytes(array) if array.dtype.names else array.copy() for array in self._decisions]
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore saved games, so that they go on exactly as they would have.

        Call `observe` afterwards to get their observations and action masks. If the state was saved by a release that
        stores a game in another binary layout, each game starts its next match instead.

        Args:
            state: The result of `state_dict`, from a batch that was made with the same arguments.

        Raises:
            ValueError: If the state does not fit this batch, or holds an impossible game.
        """
        self._stream = checks.key("stream", state.get("stream", self._stream))
        self._ready = False
        restore_array(self.matches, state["matches"])
        self._legal[:] = 0
        if not self.runner.load_state_dict(state):
            self.reset()
        elif self._decisions is not None:
            for array, saved in zip(self._decisions, state["decisions"], strict=True):
                restore_array(array, saved)
            if self._kind != TOKENS:
                # The constructor of `Views` validates the loaded tables.
                Views(self.rules, self._decisions.seen[self._decisions.actions != PASS])
        self._ready = True

    def _require_reset(self) -> None:
        if not self._ready:
            raise RuntimeError("call reset() first")

    def _seed_opponents(self, seed: int | None) -> None:
        if self._seating and seed is not None:
            self._seating.reset(seed, self._purpose)

    def _deal(self, rows: Array, stream: int, matches: Array, start: Start) -> None:
        positions = start.views(stream, matches)
        seats = np.zeros((len(rows), self.rules.num_players), np.int64)
        if self._seating:
            callers = np.array([positions[row].player if row in positions else ANY_SEAT for row in range(len(rows))])
            seats = self._seating.draw(np.full(len(rows), stream), matches, callers)
        self._stream = stream
        self.matches[rows] = matches
        self._legal[rows] = 0
        self._ready = False
        self.runner.start(rows, stream, matches, seats, start.deck, positions)
        if self._seating:
            self.runner.run()
        self.runner.matches.rewards[rows] = 0
        self._ready = True

    def _step_with_opponents(self, actions: Array) -> Step:
        tables = self.games["table"]
        paid = self.runner.matches.rewards
        rounds = tables["round"].copy()
        self._ready = False  # if an opponent raises, its games are left on its turn, where the caller must not move
        self.runner.run(actions)
        done = self.runner.matches.waiting == FINISHED
        self._ready = True
        outcome = {"rewards": paid.copy(), "round_over": done | (tables["round"] != rounds), "done": done}
        outcome["totals"] = tables["totals"][:, : self.rules.num_players].copy()
        paid[:] = 0
        if len(ended := np.flatnonzero(done)):
            self._deal(ended, self._stream, self.matches[ended] + self.size, self._start)
        return dataclasses.replace(self.observe(), **outcome)

    def _step(self, actions: Array) -> Step:
        size = self.size
        players = self.rules.num_players
        arrays = (
            empty_observations(players, self._kind, size),
            np.empty((size, ACTIONS), np.int8),
            np.empty(size, np.int64),
            np.zeros((size, players), np.float32),
            np.zeros(size, bool),
            np.zeros(size, bool),
            np.empty((size, players), np.int32),
        )
        games = self.games
        log = self.runner.log
        decisions = self._decisions
        kind = self._kind
        # A game completes at most one transition, unless its match ends. The extra rows are for the few matches that
        # usually end in one step.
        rows: Any = None if decisions is None else empty_rows(size + size // 16 + players, players, kind)
        state = games, log.moves, log.lengths, self._stream, self.matches, self._legal
        results = in_threads(_step, self._spans, *state, self._reward, kind, decisions, rows, actions, *arrays)
        if max(results)[0]:  # some game has filled its row of the move log
            log.make_room()
        if decisions is None:
            return Step(*arrays)
        count = close_gaps(rows, [filled for _, filled in results])
        ended = arrays[5].nonzero()[0]
        return Step(*arrays, complete_matches(decisions, games, ended, kind, rows, count))


@kernel
def _all_legal(legal: Array, actions: Array) -> bool:
    """Return whether every action is in its game's bit mask of legal actions.

    This is much faster than `first_illegal`, which has to read every game's state.
    """
    allowed = 1
    for row in range(len(legal)):
        allowed &= legal[row] >> min(np.uint64(actions[row]), np.uint64(ACTIONS))
    return bool(allowed)


@kernel
def _step(
    start: int,
    stop: int,
    games: Array,
    moves: Array,
    lengths: Array,
    stream: int,
    matches: Array,
    legal: Array,
    reward: int,
    kind: int,
    decisions: Decisions | None,
    rows: Transitions,
    actions: Array,
    observations: Array,
    masks: Array,
    players: Array,
    rewards: Array,
    round_over: Array,
    done: Array,
    totals: Array,
) -> tuple[bool, tuple[int, int]]:
    """Play `actions` in the games from `start` to `stop`, restart ended matches, and fill the output arrays.

    `decisions` holds each seat's last move, until its next observation is known and the transition can be written to
    `rows`. If `decisions` is None, numba compiles a version without the code that records transitions.

    Returns:
        Whether some game's move log is full, and the start and stop of the part of `rows` that was filled.
    """
    log_full = False
    count = start
    length = _BLOCK if kind == TOKENS else 1
    for first in range(start, stop, length):
        block = range(np.uint64(first), np.uint64(min(first + length, stop)))  # unsigned: no test for a negative index
        for row in block:
            prefetch_game(games, moves, lengths, row + 2)
            game = games[row]
            if actions[row] == PASS:
                continue
            if decisions is not None:
                open_decision(decisions, row, game.table, actions[row], lengths[row] > 0)
            round_over[row] = step_and_log(game, actions[row], moves, row, lengths[row])
            lengths[row] += 1
            log_full |= lengths[row] == moves.shape[1]
            if round_over[row]:
                pay(game.scored, reward, rewards[row])
                if decisions is not None:
                    pay(game.scored, reward, decisions.rewards[row])
        for row in block:
            if decisions is not None:
                prefetch_decisions(decisions, row + 1)
            table = games[row].table
            copy_row(totals[row], table.totals[: totals.shape[1]])
            if table.phase == OVER:
                done[row] = True
                lengths[row] = 0
                matches[row] += len(games)
                play.begin_match(games[row], derive(stream, matches[row]))
            players[row] = player = table.to_move
            observe(table, player, observations[row], kind)
            legal[row] = legal_actions(table)
            write_bits(masks[row], 0, ACTIONS, legal[row])
            if decisions is not None and not done[row]:
                count = complete_decision(decisions, row, player, observations[row], masks[row], kind, rows, count)
    return log_full, (start, count)
