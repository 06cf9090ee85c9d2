"""The web app: its routes, and the guards that keep other sites out."""

import json
import mimetypes
import threading
from dataclasses import dataclass, field
from typing import Any, TypeVar

from flask import Flask, Response, abort, jsonify, request
from pydantic import StrictInt
from werkzeug.exceptions import HTTPException

from skyjo_agents.analysis.reviewing import MAX_BYTES, read_record
from skyjo_agents.validation import validated
from skyjo_agents.web.frames import Json
from skyjo_agents.web.lobby import Lobby
from skyjo_agents.web.replay import review_page
from skyjo_env import Rules

T = TypeVar("T")
MAX_REQUEST_BYTES = 16 * 1024
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class NewMatch:
    seats: list[str | None]  # an offered agent's name, or null for the person at the page
    rules: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class NextStep:
    step: StrictInt  # the step that the page is showing, so that a request sent twice counts once
    action: StrictInt | None = None  # left out, the agent to move plays, or the next round begins


def create_app(lobby: Lobby) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which browsers refuse to run
    app = Flask(__name__)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=MAX_BYTES)
    _add_guards(app)
    reviewing = threading.Lock()  # the longest review takes seconds and much memory: reloads must not add up

    def state(match_id: str) -> Json:
        return lobby.find(match_id).state(lobby.judge if "hints" in request.args else None)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/lobby")
    def offer() -> Json:
        with lobby.lock:
            return lobby.offer()

    @app.post("/api/matches")
    def start() -> Json:
        wanted = _body(NewMatch)
        rules = Rules.from_keywords({**vars(lobby.rules), "num_players": len(wanted.seats), **wanted.rules})
        with lobby.lock:
            return {"id": lobby.start(rules, wanted.seats)}

    @app.post("/api/records")
    def upload() -> Json:
        game = read_record(request.get_data())
        with lobby.lock:
            return {"id": lobby.add_record(game)}

    @app.get("/api/matches/<match_id>")
    def look(match_id: str) -> Json:
        with lobby.lock:
            return state(match_id)

    @app.post("/api/matches/<match_id>/step")
    def step(match_id: str) -> Json:
        wanted = _body(NextStep)
        with lobby.lock:
            lobby.find(match_id).advance(wanted.step, wanted.action)
            return state(match_id)

    @app.post("/api/matches/<match_id>/stop")
    def stop(match_id: str) -> Json:
        with lobby.lock:
            lobby.find(match_id).stop()
            return state(match_id)

    @app.get("/api/matches/<match_id>/record")
    def download(match_id: str) -> Response:
        with lobby.lock:
            record = lobby.find(match_id).ended_game().to_json()
        headers = {"Content-Disposition": f"attachment; filename=skyjo-{match_id[:6]}.json"}
        return Response(record, mimetype="application/json", headers=headers)

    @app.get("/api/matches/<match_id>/review")
    def judge(match_id: str) -> Response:
        with lobby.lock:
            match = lobby.find(match_id)
            game = match.ended_game()
        with reviewing:
            return jsonify(review_page(game, match.names, lobby.judge))

    return app


def _add_guards(app: Flask) -> None:
    """TRUSTED_HOSTS refuses other host names. These refuse other origins, and give every error as JSON."""

    @app.before_request
    def only_our_page() -> None:
        if request.routing_exception:
            raise request.routing_exception
        own = f"{request.scheme}://{request.host}"
        foreign_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.headers.get("Origin", own) != own or (foreign_site and request.endpoint != "page"):
            abort(403, "only the table's own page may use this server")
        if request.method == "POST" and not request.is_json:  # a form on another site cannot send this type
            abort(415, "send the request as application/json")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[Json, int]:
        too_large = f"the limit is {request.max_content_length:,} bytes"
        return {"error": too_large if error.code == 413 else error.description}, error.code or 500

    @app.errorhandler(ValueError)
    def bad_input(error: ValueError) -> tuple[Json, int]:
        return {"error": str(error)}, 400


def _body(kind: type[T]) -> T:
    request.max_content_length = MAX_REQUEST_BYTES
    try:
        data = json.loads(request.get_data())
    except (ValueError, RecursionError):
        raise ValueError("the request is not valid JSON") from None
    return validated(kind, data, "the request")
