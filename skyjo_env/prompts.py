"""The game as text, for language models: a prompt for each view, and the reading of a reply."""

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
"""Of the wording and of the reading. Results change with either, so any change to them is a new version."""

_FORM = "Answer: MOVE"
# The patterns are for text in lower case. gpt-oss marks its channels, and a server may strip the markers to bare words.
_THOUGHTS_END = re.compile(r"</think(?:ing)?>|\[/think\]|<\|channel\|>final(?:<\|message\|>)?|assistantfinal")
_THOUGHTS_BEGIN = re.compile(r"<think(?:ing)?>|\[think\]|<\|channel\|>analysis")
_MARKUP = re.compile(r"\\(?:boxed|text\w{0,4})|</?\w{1,12}>|<\|\w{1,20}\|>|~~[^~\n]*~~")  # what is struck out goes too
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
    """The rules in force, all that the player to move knows, and how to answer."""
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
    """The prompt again, with the reason for which `parse` refused the first reply."""
    return f"{prompt(view)}\n\nYour first reply was refused: {reason}. If this one is refused too, you lose the match."


def answer(view: View, action: int) -> str:
    """A reply that means this action, whether or not it is legal in the view."""
    return f"Answer: {action_words(checks.action(action))}"


def parse(view: View, reply: str) -> int:
    """The legal action that the reply gives. Raises IllegalAction for any other, and ValueError if it gives none."""
    action = read(reply)
    if action not in view.legal_actions:
        raise IllegalAction(f"{action_words(action)!r} is not one of the legal moves")
    return action


def read(reply: str, may_be_cut: bool = False) -> int:
    """Return the action, legal or not, that is all of the reply's last answer line.

    Prose is never searched for a move, and a model's thoughts are no answer.

    Args:
        reply: The model's text.
        may_be_cut: Whether the reply may have been cut off. It must then end with its answer, since any words after
            that may be the start of taking it back.

    Raises:
        ValueError: If the reply gives no move. The message says why, in words for the model.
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
    """Whether the text calls another move its answer, as in "I change my answer to draw"."""
    _, *named = _LOOSE_LABEL.split(text)
    others = tuple(f"{words} " for words in _ACTIONS if words != move)
    return any(f"{each.strip()} ".startswith(others) for each in named)


def _worded_lines(text: str) -> list[str]:
    """The words of each line that has any."""
    return [words for words in map(_words, text.splitlines()) if words]


def _words(line: str) -> str:
    """Without punctuation and markdown."""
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
