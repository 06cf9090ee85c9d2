"""The review, in a real browser."""

import json

from browsing import open_match, place, press, says
from PIL import Image
from playwright.sync_api import expect

from skyjo_agents import load, review, tournament
from skyjo_agents.analysis.judge import ranked
from skyjo_env import DRAW, FLIP, HIDDEN, Bot, Game, Phase, Position, Rules
from table_client import MARKUP, Table

GRIDS = [[0, 1, 11, *[HIDDEN] * 9], [0, 1, *[HIDDEN] * 10]]


def open_file(page, path, data=None):
    if data is not None:
        path.write_bytes(data)
    page.set_input_files("[type=file]", path)


def after_drawing(card, action, totals):
    game = Game.from_view(Position(GRIDS, totals, 7, card, Phase.HOLDING_DRAWN).view(Rules()), seed=0)
    game.step(action)
    return game.to_json().encode()


def test_a_blunder_in_a_lost_match_is_not_starred(page, tmp_path):
    open_file(page, tmp_path / "lost.json", after_drawing(12, 0, totals=[99, -100]))
    says(page, "put the 12 in column 1, row 1 (for the 0)")
    expect(page.locator(".prompt")).to_contain_text("all but decided, so moves are judged by points. This gave up")
    expect(place(page, "slot-0-0").locator(".hint:not(.best)")).to_have_count(1)
    expect(page.locator(".hint.best")).to_have_count(1)
    expect(page.locator(".costliest b")).to_contain_text("points")


def test_a_decided_match_shows_the_points_that_rank_its_moves_and_the_rounds_before_it(page, lobby):
    def badges():
        """The figures on the board, the starred one first."""
        expect(page.locator(".hint.best")).to_have_count(1)
        texts = [text for part in (".best", ":not(.best)") for text in page.locator(f".hint{part}").all_inner_texts()]
        return [float(text.replace("−", "-")) for text in texts]

    view = Position(GRIDS, [89, -50], 7, 0, Phase.HOLDING_DRAWN, round=2).view(Rules(max_rounds=3, max_turns=1))
    match_id = lobby.start(view.rules, [None, "greedy"], view)
    page.evaluate("(id) => { sessionStorage.hints = true; location.hash = `match/${id}` }", match_id)
    hints = badges()
    assert hints[0] == max(hints) > min(hints) + 5
    expect(page.locator(".prompt")).to_contain_text("hints are in points")

    place(page, "slot-0-0").click()
    says(page, "won the match")
    score = lobby.find(match_id).now.game.rounds[0].scores[0]
    expect(page.locator(".sheet thead th")).to_have_text(["Round", "Before", "3", "Total"])
    expect(page.locator(".sheet tbody tr").first.locator("td")).to_have_text(["89", str(score), str(89 + score)])
    expect(page.locator(".log .break")).to_contain_text("Round 3 scored")
    assert lobby.offer()["matches"][0]["rounds"] == 3

    page.evaluate("(id) => (location.hash = `review/${id}`)", match_id)
    says(page, "put the 0 in column 1, row 1")
    assert badges() == hints[:2]
    press(page, "Open in Advice")
    expect(page.locator(".ranked tbody td:last-child").first).to_have_text(f"{hints[0]:+z.1f}".replace("-", "−"))
    assert badges() == hints


def test_every_large_mistake_is_marked_and_an_unfinished_match_says_so_throughout(page, tmp_path):
    whole, players = Game(seed=3), [Bot("random", 1), Bot("expert")]
    while not whole.over:
        game = whole.copy()  # at last, one move short of the end
        whole.step(players[whole.player].act(whole.view(whole.player)))
    mistakes = [move for move in review(game).decisions if move.player == 0 and move.mistaken]
    large = [move for move in mistakes if move.cost >= 0.02 or move.points >= 3]
    assert len(large) > 5 and any(move.decided for move in large)

    open_file(page, tmp_path / "early.json", game.to_json().encode())
    says(page, "Player 1: turn up")
    listed = page.locator(".costliest li").all_text_contents()
    assert page.locator(".mistake").count() == len(listed) >= len(large)
    assert [move.words for move in large if not any(move.words in line for line in listed)] == []
    expect(page.locator(".timeline")).to_contain_text("Ended early")
    expect(page.locator(".splits thead th").last).to_have_text("Chance")
    expect(page.locator("aside")).to_contain_text("chance of winning when it stopped")


def test_a_blunder_ranks_by_its_points_before_the_match_is_decided_too(page, tmp_path):
    game = after_drawing(12, 0, totals=[70, 0])
    (blunder,) = review(Game.from_json(game)).decisions
    assert not blunder.decided and blunder.cost < 0.02 and blunder.points > 5
    open_file(page, tmp_path / "behind.json", game)
    expect(page.locator(".costliest b")).to_have_text(f"−{blunder.points:.1f} points")


def test_a_reopened_record_shows_the_persons_review_and_a_damaged_one_is_refused_in_plain_words(page, lobby, tmp_path):
    table = Table(lobby, ["champion", None])
    table.play_until(lambda state: DRAW in state["legal"])
    table.stop()
    record = table.client.get(f"{table.path}/record").json
    (first_round,) = record["rounds"]
    illegal = record | {"rounds": [first_round | {"actions": [*first_round["actions"][:4], 3]}]}
    no_rules = {name: value for name, value in record.items() if name != "rules"}
    for damaged, words in (illegal, "round 1, move 5 cannot have been played"), (no_rules, "a part of it is missing"):
        open_file(page, tmp_path / "match.json", json.dumps(damaged).encode())
        expect(page.locator(".panel:has([type=file])")).to_contain_text(f"match.json is damaged: {words}")
    open_file(page, tmp_path / "match.json", json.dumps(record).encode())
    expect(page.locator("aside")).to_contain_text("Costliest moves: You")


def test_a_better_move_on_the_same_card_is_shown_too(page, lobby, tmp_path):
    view = Position([[0, 1, *[HIDDEN] * 10], GRIDS[1]], [0, 0], 7, -2, Phase.HOLDING_DRAWN).view(Rules())
    game, slot = Game.from_view(view, seed=0), ranked(load("champion"), view)[0].action
    game.step(FLIP + slot)
    open_file(page, tmp_path / "same.json", game.to_json().encode())
    expect(page.locator(".card.played.better")).to_have_attribute("data-key", f"slot-0-{slot}")
    expect(page.locator(".hint.best")).to_contain_text("swap")
    expect(page.locator(".hint:not(.best)")).to_contain_text("turn up")


def test_the_graph_is_dragged(page, lobby):
    table = Table(lobby, max_rounds=1)
    table.finish()
    open_match(page, table, "review")
    slider, box = page.get_by_label("Step of the match"), page.locator(".plot").bounding_box()
    last = int(slider.get_attribute("max"))
    page.mouse.move(box["x"] + 5, box["y"] + 20)
    page.mouse.down()
    for share, step in (40 / last, 40), (1.05, last), (10 / last, 10):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 30, steps=3)
        expect(slider).to_have_value(str(step))
    page.mouse.up()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 30)
    assert page.url.endswith("/10")


def test_wrong_files_are_named_and_a_tournaments_line_and_a_forfeit_open(page, tmp_path):
    Image.new("RGB", (700, 700)).save(tmp_path / "holiday.bmp")  # larger than a record may be
    open_file(page, tmp_path / "holiday.bmp")
    expect(page.get_by_role("alert")).to_contain_text("holiday.bmp is a picture, not a game record: choose")
    open_file(page, tmp_path / "blank.json", b"")
    expect(page.get_by_role("alert")).to_contain_text("blank.json is empty")

    tournament({MARKUP: "guide"}, matches=2, max_rounds=1, out=tmp_path / "league", timed=False, progress=False)
    line = (tmp_path / "league" / "matches.jsonl").read_bytes().splitlines()[0]
    open_file(page, tmp_path / "line.json", line)
    expect(page.locator(".seat h2")).to_have_text(json.loads(line)["players"])

    game = Game(seed=0)
    game.step(FLIP)
    game.forfeit()
    page.get_by_role("link", name="New match").click()
    open_file(page, tmp_path / "forfeit.json", game.to_json().encode())
    says(page, "Player 1: turn up")
    page.keyboard.press("End")
    says(page, "Player 2 won the match by forfeit")
    expect(page.locator(".sheet td")).to_have_text(["0", "0"])
