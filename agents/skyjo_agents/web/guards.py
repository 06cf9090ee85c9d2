"""The web app's guards, which refuse requests from other sites and return every error as JSON."""

import json
from typing import TypeVar

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from skyjo_agents.support.validation import validated
from skyjo_agents.web.frames import Json
from skyjo_env.position import ImpossiblePosition

T = TypeVar("T")
MAX_REQUEST_BYTES = 16 * 1024
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def add_guards(app: Flask) -> None:
    """Make the app refuse foreign host names and origins, set its security headers, and return errors as JSON."""
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"])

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
        return {"error": str(error), **({"places": error.places} if isinstance(error, ImpossiblePosition) else {})}, 400

    @app.errorhandler(OSError)
    def disk_failed(error: OSError) -> tuple[Json, int]:
        return {"error": f"nothing was changed, as {error.filename} cannot be used: {error.strerror}"}, 507


def request_body(kind: type[T]) -> T:
    """Parse the request's JSON body, within the size limit, and validate it as this dataclass."""
    request.max_content_length = MAX_REQUEST_BYTES
    try:
        data = json.loads(request.get_data())
    except (ValueError, RecursionError):
        raise ValueError("the request is not valid JSON") from None
    return validated(kind, data, "the request")
