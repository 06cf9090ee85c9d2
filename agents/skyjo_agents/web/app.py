"""The web app's routes."""

import mimetypes
import threading
from dataclasses import asdict, dataclass, field
from typing import Any

from flask import Flask, Response, jsonify, request
from pydantic import StrictBool, StrictInt

from skyjo_agents.analysis.files import MAX_BYTES, DamagedRecord, Kind, kind_of, read_record
from skyjo_agents.analysis.outcome import LONGEST_NAME
from skyjo_agents.analysis.positions import position_text, typed_position
from skyjo_agents.web.advice_page import Card, EditedPosition, advice_page, follow
from skyjo_agents.web.frames import Json
from skyjo_agents.web.guards import add_guards, request_body
from skyjo_agents.web.lobby import Lobby
from skyjo_agents.web.match import Match
from skyjo_agents.web.review_page import review_page, view_after
from skyjo_env import Rules
from skyjo_env.position import Place


@dataclass(frozen=True)
class NewMatch:
    """The body of a request to preview or start a match."""

    seats: list[str | None]  # an offered agent's name, or null for the person at the page
    rules: dict[str, Any] = field(default_factory=dict)
    position: EditedPosition | None = None  # a position to start from, under its own rules


@dataclass(frozen=True)
class NextStep:
    """The body of a request to advance a match by one step."""

    step: StrictInt  # the step that the page is showing, so that a request sent twice counts once
    action: StrictInt | None = None  # without an action, the agent to move plays, or the next round begins
    even_if_paused: StrictBool = False


@dataclass(frozen=True)
class Pause:
    paused: StrictBool


@dataclass(frozen=True)
class RealMove:
    """The body of a request that enters a move of a real game on the advice page."""

    position: EditedPosition
    action: StrictInt
    cards: list[Card] = field(default_factory=list)
    places: list[Place] | None = None  # where the cards lie; by default, in the order in which they are asked for


def create_app(lobby: Lobby) -> Flask:
    """Return the Flask app that serves the page and its API. `lobby` holds the available agents and the matches."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which browsers refuse to run
    app = Flask(__name__)
    # The page cuts a larger file to this size, so that we can say what it is.
    app.config.update(MAX_CONTENT_LENGTH=MAX_BYTES + 1)
    add_guards(app)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    _add_lobby_routes(app, lobby)
    _add_match_routes(app, lobby)
    _add_analysis_routes(app, lobby)
    return app


def _add_lobby_routes(app: Flask, lobby: Lobby) -> None:
    @app.get("/api/lobby")
    def offer() -> Json:
        return lobby.offer()

    def rules_of(wanted: NewMatch) -> Rules:
        return Rules.from_keywords({"num_players": len(wanted.seats), **wanted.rules}, whole=lobby.rules)

    @app.post("/api/preview")
    def preview() -> Json:
        wanted = request_body(NewMatch)
        return lobby.preview(rules_of(wanted), wanted.seats)

    @app.post("/api/matches")
    def start() -> Json:
        wanted = request_body(NewMatch)
        if wanted.position:
            view = wanted.position.view()
            return {"id": lobby.start(view.rules, wanted.seats, view)}
        return {"id": lobby.start(rules_of(wanted), wanted.seats)}

    @app.post("/api/matches/<match_id>/rematch")
    def rematch(match_id: str) -> Json:
        return {"id": lobby.rematch(match_id)}

    @app.post("/api/matches/<match_id>/delete")
    def delete(match_id: str) -> Json:
        lobby.delete(match_id)
        return {}

    @app.post("/api/records")
    def upload() -> Json:
        """Read an uploaded file, which holds either a match's record or a single game position.

        A match is added to the stored matches, and its id is returned. A position is returned as JSON for the editor.
        """
        data = request.get_data()
        name = request.args.get("name", "the file")[:LONGEST_NAME]
        if kind_of(data) is not Kind.POSITION:
            try:
                return {"id": lobby.add_record(read_record(data, name))}
            except DamagedRecord as error:
                raise ValueError(error.summary) from None
        text = position_text(data, name)
        try:
            return {"position": asdict(EditedPosition.of(*typed_position(text)))}
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None


def _add_match_routes(app: Flask, lobby: Lobby) -> None:
    def state(match: Match) -> Json:
        return match.state("hints" in request.args)

    @app.get("/api/matches/<match_id>")
    def look(match_id: str) -> Json:
        return state(lobby.find(match_id))

    @app.post("/api/matches/<match_id>/step")
    def step(match_id: str) -> Json:
        wanted = request_body(NextStep)
        match = lobby.find(match_id)
        match.advance(wanted.step, wanted.action, wanted.even_if_paused)
        return state(match)

    @app.post("/api/matches/<match_id>/pause")
    def pause(match_id: str) -> Json:
        wanted = request_body(Pause)
        match = lobby.find(match_id)
        match.pause(wanted.paused)
        return state(match)

    @app.post("/api/matches/<match_id>/stop")
    def stop(match_id: str) -> Json:
        match = lobby.find(match_id)
        match.stop()
        return state(match)

    @app.get("/api/matches/<match_id>/record")
    def download(match_id: str) -> Response:
        record = lobby.find(match_id).ended().game.to_json()
        headers = {"Content-Disposition": f"attachment; filename=skyjo-{match_id[:6]}.json"}
        return Response(record, mimetype="application/json", headers=headers)


def _add_analysis_routes(app: Flask, lobby: Lobby) -> None:
    reviewing = threading.Lock()  # one review at a time, since the longest takes seconds and much memory

    @app.get("/api/matches/<match_id>/review")
    def judge(match_id: str) -> Response:
        ended = lobby.find(match_id).ended()
        with reviewing:
            return jsonify(review_page(ended))

    @app.get("/api/matches/<match_id>/positions/<int:moves_made>")
    def position(match_id: str, moves_made: int) -> Json:
        return {"position": asdict(EditedPosition.of_view(view_after(lobby.find(match_id).ended().game, moves_made)))}

    @app.post("/api/advice")
    def advise() -> Json:
        return advice_page(request_body(EditedPosition).view())

    @app.post("/api/advice/move")
    def follow_move() -> Json:
        move = request_body(RealMove)
        return follow(move.position.view(), move.action, move.cards, move.places)
