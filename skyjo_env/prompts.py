"""The game as text for language models: a prompt for each view, and a parser for the model's reply.

Example:
    >>> from skyjo_env import Game, prompts
    >>> view = Game(seed=0).view(0)
    >>> prompts.prompt(view).splitlines()[0]
    'You are playing the card game Skyjo. Play to win the match.'
    >>> prompts.parse(view, "Answer: turn up column 1, row 1")
    12
"""

import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine.state import ACTIONS, EMPTY, HIDDEN, OPENING_FLIPS, ROWS, Phase
from skyjo_env.position import Position
from skyjo_env.render.words import action_words
from skyjo_env.rules import Rules
from skyjo_env.view import View, listed_cards

VERSION = 2
"""The version of the prompts and the parser. A change to either changes results, and so gets a new version."""

_FORM = "Answer: MOVE"
# The patterns match lower-case text. gpt-oss marks its reasoning and its final answer as channels, and a server may
# strip those markers to bare words, such as "assistantfinal".
_THOUGHTS_END = re.compile(r"</think(?:ing)?>|\[/think\]|<\|channel\|>final(?:<\|message\|>)?|assistantfinal")
_THOUGHTS_BEGIN = re.compile(r"<think(?:ing)?>|\[think\]|<\|channel\|>analysis")
_MARKUP = re.compile(r"\\(?:boxed|text\w{0,4})|</?\w{1,12}>|<\|\w{1,20}\|>|~~[^~\n]*~~")  # and struck-out text
_LEAD_IN = "so|but|actually|therefore|thus|here is|here's|my|the|final|revised|corrected|updated|new|actual"
_LABEL = re.compile(
    # "Answer:" begins a line or a sentence. After words such as "my final", it may begin any clause.
    rf"(?:(?:^|[.!?])[\W_\d]{{0,12}}|(?:^|[.!?,;:—–-])[\W_\d]{{0,12}}(?:(?:{_LEAD_IN})[*_ ]{{1,3}}){{1,5}})"
    r"answer(?: is)?[*_` ]{0,6}:",
    re.MULTILINE,
)
_LOOSE_LABEL = re.compile(r"\b(?:answer|final (?:move|choice|decision))\b(?: (?:is|to|should be|would be)\b)?")
_SYMBOLS = {HIDDEN: "?", EMPTY: "x"}
_DOUBLED_IF = {"beaten": "lower", "tied_or_beaten": "lower or equal"}


def prompt(view: View) -> str:
    """Return the prompt for one decision, with the rules, all that the player knows, the legal moves and how to answer.

    Args:
        view: The view of the player to move.

    Raises:
        ValueError: If the view's player is not to move.
    """
    if not view.legal_actions:
        raise ValueError(f"player {view.player} is not to move, so has nothing to be asked")
    sections = [
        ["You are playing the card game Skyjo. Play to win the match."],
        ["The rules:", *(f"- {rule}" for rule in _rules(view.rules))],
        ["The table, with each column from row 1 to row 3 (? is face down, x is empty):", *_grids(view)],
        _cards(view),
        _turn(view),
        ["Your legal moves:", *(f"- {action_words(action)}" for action in view.legal_actions)],
        [f"You may reason first. End your reply with a line in this form, with one of those moves as MOVE:\n{_FORM}"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def second_prompt(view: View, reason: str) -> str:
    """Return the prompt for a second try, after `parse` has refused the model's first reply.

    Args:
        view: The view of the player to move.
        reason: Why the first reply was refused, such as the message of the error from `parse`.
    """
    return f"{prompt(view)}\n\nYour first reply was refused: {reason}. If this one is refused too, you lose the match."


def answer(view: View, action: int) -> str:
    """Return a reply that names an action in the form that the prompt asks for.

    Args:
        view: The view that the reply is for. The wording does not depend on it.
        action: An action from 0 to 25, which need not be legal.
    """
    return f"Answer: {action_words(checks.action(action))}"


def parse(view: View, reply: str) -> int:
    """Return the legal action that a model's reply names.

    Args:
        view: The view that the model was asked about.
        reply: The model's text.

    Raises:
        IllegalAction: If the reply names an action that is not legal in the view.
        ValueError: If the reply names no action.
    """
    action = read(reply)
    if action not in view.legal_actions:
        raise IllegalAction(f"{action_words(action)!r} is not one of the legal moves")
    return action


def read(reply: str, may_be_cut: bool = False) -> int:
    """Return the action that the reply's last `Answer:` line names, whether or not it is legal.

    That line must hold the move and nothing else. A move is never guessed from prose, and the model's marked reasoning,
    such as a `<think>` block, is ignored.

    Args:
        reply: The model's text.
        may_be_cut: Whether the reply may have been cut off by a token limit. It must then end with its answer, since
            any words after the answer may be the start of a correction.

    Raises:
        ValueError: If the reply names no action. The message says why, in words meant for the model.
    """
    if not isinstance(reply, str):
        raise ValueError(f"a reply is text, not {type(reply).__name__}")
    after_thoughts = _THOUGHTS_END.split(reply.lower())[-1]
    text = _MARKUP.sub("", _THOUGHTS_BEGIN.split(after_thoughts)[0])
    _, *answers = _LABEL.split(text)
    if not answers:
        raise ValueError(f"the reply has no line {_FORM!r}" if reply.strip() else "the reply is empty")
    move, *later_lines = _worded_lines(answers[-1]) or [""]
    if move not in _ACTIONS:
        raise ValueError(f"{reprlib.repr(move)} is not a move as the list words it")
    if may_be_cut and (later_lines or _THOUGHTS_BEGIN.search(after_thoughts)):
        raise ValueError("the reply goes on after its answer, and may have been cut off")
    if _names_another(move, " ".join(later_lines)):
        raise ValueError(f"after its last line {_FORM!r}, the reply gives another answer in other words")
    return _ACTIONS[move]


def _names_another(move: str, text: str) -> bool:
    """Return whether `text` gives a move other than `move` as its answer, as in "I change my answer to draw"."""
    _, *named = _LOOSE_LABEL.split(text)
    others = tuple(f"{words} " for words in _ACTIONS if words != move)
    return any(f"{each.strip()} ".startswith(others) for each in named)


def _worded_lines(text: str) -> list[str]:
    """Return the lines of `text` without punctuation or Markdown, leaving out lines that have no words."""
    return [words for words in map(_words, text.splitlines()) if words]


def _words(line: str) -> str:
    """Return the line's words, joined by single spaces, without punctuation or Markdown."""
    return " ".join(re.findall(r"[^\W_]+", line))


_ACTIONS = {_words(action_words(action)): action for action in range(ACTIONS)}


def _rules(rules: Rules) -> Iterator[str]:
    yield f"The deck's values, each with its number of cards: {_counts(rules.copies)}."
    yield (
        f"Each round, each of the {rules.num_players} players is dealt {rules.columns} columns of {ROWS} cards, face "
        f"down and unseen, and turns up {OPENING_FLIPS}. The highest sum starts, but after a round with a finisher, "
        "the finisher does."
    )
    yield (
        "In your turn, either take the discard or draw. A taken card must replace one of your cards, face up or face "
        "down. A drawn card may too; or else you discard it and turn up one of your face-down cards. The new card lies "
        "face up, and a replaced card becomes the discard."
    )
    if rules.with_replacement:
        yield "Every card is dealt or drawn from the whole deck, with replacement, so the odds never change."
    else:
        yield "When the draw pile is empty, the cards under the discard are shuffled into a new one."
    yield "Three equal face-up cards in a column go on the discard pile at once. Their places stay empty and count 0."
    if rules.clear_rows:
        yield "So do three or four equal face-up cards side by side in a row, where empty places are skipped."
    yield (
        "The first player with no face-down card is the finisher, and each other player has one more turn. Then all "
        "cards are turned up, matching ones leave, and each player scores the sum of their cards."
    )
    if condition := _DOUBLED_IF.get(rules.penalty):
        yield f"The finisher's score is doubled if it is above 0 and another player's is {condition}."
    yield f"If nobody has finished after {rules.max_turns} turns each, the round is scored as it stands."
    end = f"once a total reaches {rules.target_score}, or after round {rules.max_rounds}"
    yield (
        f"Scores add up to totals. The match ends {'with this round' if rules.max_rounds == 1 else end}. The lowest "
        "total wins, and equal ones share the win."
    )


def _player(view: View, seat: int) -> str:
    later = (seat - view.player) % view.rules.num_players
    return f"Opponent {later}" if later else "You"


def _grids(view: View) -> Iterator[str]:
    rules = view.rules
    for seat in [*range(view.player, rules.num_players), *range(view.player)]:
        yield f"{_player(view, seat)}, with a total of {view.totals[seat]} from earlier rounds:"
        cards = [str(_SYMBOLS.get(card, card)) for card in view.grids[seat]]
        for column in range(rules.columns):
            yield f"  column {column + 1}: {', '.join(cards[ROWS * column :][:ROWS])}"


def _cards(view: View) -> Iterator[str]:
    yield f"The discard: {'none' if view.discard is None else view.discard}."
    if view.rules.with_replacement:
        return
    table = view.tables[0]
    yield f"Under it: {_counts(view.discards[:-1])}."
    unseen = _counts(listed_cards(table["unseen"]))
    if table["reshuffled"]:
        yield f"The draw pile, of {view.pile_size} cards: {_counts(listed_cards(table['pile']))}."
        yield f"All players' face-down cards together: {unseen}."
    else:
        yield f"The draw pile, of {view.pile_size} cards, and all face-down cards together: {unseen}."


def _turn(view: View) -> Iterator[str]:
    order = ", ".join(_player(view, view.player + later) for later in range(view.rules.num_players))
    yield f"This is round {view.round + 1}, with {view.turns} turns so far by all players. Turn order: {order}."
    if view.finisher is not None:
        yield f"{_player(view, view.finisher)} is the finisher, so this is your last turn of the round."
    if view.phase is Phase.OPENING and (starter := Position.of(view).starter) is not None:
        yield f"{_player(view, starter)} will start this round."
    yield {
        Phase.OPENING: "The round is opening: turn up one of your cards.",
        Phase.CHOOSING: "It is your turn: draw, or take the discard. You will be asked next what to do with the card.",
        Phase.HOLDING_DRAWN: f"You drew: {view.held}. Put it in place of a card, or turn one up, which discards it.",
        Phase.HOLDING_TAKEN: f"You took: {view.held}. Put it in place of a card.",
    }[view.phase]


def _counts(cards: Iterable[int] | Mapping[int, int]) -> str:
    return ", ".join(f"{card} (x{count})" for card, count in sorted(Counter(cards).items())) or "no cards"
