import dataclasses
import hashlib
import re

import pytest

from skyjo_env import DRAW, FLIP, HIDDEN, TAKE, Bot, Game, IllegalAction, Phase, Position, Rules, prompts

GRIDS = [[5, 5] + [HIDDEN] * 10, [-2, 8] + [HIDDEN] * 10]
CHOOSING = Position(GRIDS, [34, 51], discard=5).view(Rules())
HOLDING = Position(GRIDS, [34, 51], discard=5, held=7, phase=Phase.HOLDING_DRAWN).view(Rules())
VARIANTS = [Rules(max_rounds=2), Rules(num_players=8, max_rounds=1, clear_rows=True, penalty="off"), Rules.mini()]


def views(rules):
    game, bot = Game(rules, seed=1), Bot("greedy" if rules.num_players == 2 else "expert")
    while not game.over:
        yield game, (view := game.view(game.player))
        game.step(bot.act(view))


def counts(prompt, start):
    (line,) = re.findall(rf"^{start}.*", prompt, re.MULTILINE) or [""]
    return {int(card): int(count) for card, count in re.findall(r"(-?\d+) \(x(\d+)\)", line)}


@pytest.mark.parametrize("rules", VARIANTS)
def test_a_prompt_follows_from_the_view_and_tells_the_table_the_odds_and_the_moves(rules):
    reshuffled = False
    for game, view in views(rules):
        prompt = prompts.prompt(view)
        assert prompt == prompts.prompt(game.resample(view.player, seed=0).view(view.player))
        cards = ", ".join(re.findall(r"^  column \d: (.*)", prompt, re.MULTILINE)).replace("?", "13").replace("x", "14")
        grids = view.grids[view.player :] + view.grids[: view.player]
        assert list(map(int, cards.split(", "))) == [card for grid in grids for card in grid[: rules.slots]]
        pile = counts(prompt, "- The deck" if rules.with_replacement else "The draw pile")
        down, draws = counts(prompt, "All players'") or pile, pile if view.pile_size else counts(prompt, "Under it")
        for pool, odds in (draws, view.draw_odds), (down, view.flip_odds):
            assert [pool.get(card, 0) / sum(pool.values()) for card in range(-2, 13)] == odds.tolist()
        moves = re.findall(r"^- (.*)", prompt.partition("Your legal moves:")[2], re.MULTILINE)
        assert [prompts.parse(view, f"Answer: {move}") for move in moves] == view.legal_actions
        assert ("is the finisher, so" in prompt) == (view.finisher is not None)
        reshuffled |= down is not pile
    assert reshuffled == (rules.num_players == 8)


def test_every_rule_shows_in_the_prompt():
    changes = {"num_players": 3, "target_score": 50, "max_rounds": 9, "max_turns": 7, "penalty": "tied_or_beaten"}
    changes |= {"clear_rows": True, "columns": 3, "copies": dict.fromkeys(range(5), 9), "with_replacement": True}
    assert changes.keys() == {field.name for field in dataclasses.fields(Rules)}
    every = [Rules(), Rules(penalty="off"), *(Rules(**{name: value}) for name, value in changes.items())]
    assert len({prompts.prompt(Game(rules).view(0)).partition("The table")[0] for rules in every}) == len(every)


def test_the_wording_changes_only_with_its_version():
    texts = [prompts.second_prompt(view, "why") for rules in VARIANTS for _, view in views(rules)]
    assert (prompts.VERSION, hashlib.sha256("".join(texts).encode()).hexdigest()[:12]) == (2, "d8e83c72245e")


def test_an_answer_means_its_action_and_an_illegal_one_is_told_apart():
    for action in range(TAKE + 1):
        if action in HOLDING.legal_actions:
            assert prompts.parse(HOLDING, prompts.answer(HOLDING, action)) == action
        else:
            with pytest.raises(IllegalAction, match="not one of the legal moves"):
                prompts.parse(HOLDING, prompts.answer(HOLDING, action))


@pytest.mark.parametrize(
    "reply",
    [
        "ANSWER: TURN UP COLUMN 2, ROW 3",
        "**Answer:** turn up column 2, row 3.",
        "### **Final Answer**: `Turn up column 2 row 3`\r\n",
        "```\nAnswer: turn up column 2, row 3\n```",
        "> 1. __Answer__:\n\n- *turn up column 2, row 3*",
        "The 7 is too high. Answer: $\\boxed{\\text{turn up column 2, row 3}}$",
        "<b>Answer:</b> turn up column 2, row 3\n\nI could also put it in column 1, row 3.",
        "Answer: put it in column 1, row 1\nNo, wait.\nAnswer: turn up column 2, row 3",
        "<think>\nAnswer: draw\n</think>Answer: turn up column 2, row 3",
        "[THINK]Answer: draw, or better not[/THINK]Answer: turn up column 2, row 3",
        "<|channel|>analysis<|message|>Answer: draw<|end|><|start|>assistant<|channel|>final<|message|>"
        "Answer: turn up column 2, row 3<|return|>",
        "analysisWe could drawassistantfinalAnswer: turn up column 2, row 3",
        "Answer: draw\nHm, no.\nMy final answer: turn up column 2, row 3",
        "Answer: draw\nOn reflection, here is my **revised answer**: turn up column 2, row 3",
        "Answer: draw\nSo the final answer is: $\\boxed{turn up column 2, row 3}$",
        "Answer: turn up column 2, row 3\nWhy this answer: drawing is over. The answer is turn up column 2, row 3.",
    ],
)
def test_the_stated_form_is_read_in_any_case_and_markdown(reply):
    assert prompts.parse(HOLDING, reply) == FLIP + 5


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I will draw.",
        str(DRAW),
        "I would never write Answer: draw",
        "Answer: draw or take the discard",
        "Answer: do not draw",
        "Answer: 不 draw",
        "Answer: ~~draw~~",
        "Answer: draw\nNo, wait.\nAnswer: take the",
        "<think>\nAnswer: draw\n",
        "[THINK]\nAnswer: draw\n",
        "<|channel|>analysis<|message|>Hm.\nAnswer: draw\n",
        "Answer: draw\nWait, I change my answer to take the discard.",
        "Answer: draw\nFinal move:\n**take the discard**",
        "This is not my final answer: draw",
        pytest.param(prompts.prompt(CHOOSING), id="the prompt"),
        pytest.param(" .\n" * 30_000 + "Answer: " + "a" * 30_000, id="long"),
        None,
    ],
)
def test_no_move_is_guessed(reply):
    with pytest.raises(ValueError) as caught:
        prompts.parse(CHOOSING, reply)
    assert not isinstance(caught.value, IllegalAction) and len(str(caught.value)) < 100


def test_only_the_mover_is_asked():
    with pytest.raises(ValueError, match="not to move"):
        prompts.prompt(Game(seed=0).view(1))
