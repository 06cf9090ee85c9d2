"""Agents that play by text: through any function from a prompt to a reply, or a server with OpenAI's protocol."""

import hashlib
import json
import os
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from skyjo_agents.support.imports import import_object
from skyjo_env import IllegalAction, View, prompts
from skyjo_env.agent import awaited

CHAT = "chat:"
TIMEOUT_VARIABLE = "SKYJO_CHAT_TIMEOUT"
Outcome = Literal["move", "unreadable", "illegal"]

RETRIES = 4  # how often a request is retried after a timeout, a rate limit or a server error
# The values of `finish_reason` for a reply that the model ended, and for one that was cut off. Any other value means
# that the server failed.
ENDED = "stop", "eos", "eos_token", "end_turn", "stop_sequence", "refusal", "tool_calls", "function_call"
CUT_OFF = "length", "max_tokens", "model_length", "content_filter"

_TRIES = 2
_MAX_TIMEOUT = 1_000_000  # seconds
# A shorter key is not blanked out of replies: it is a local server's placeholder, and could be an ordinary word.
_SHORTEST_KEY = 8
_UNAVAILABLE = 503
_FAULT = "skyjo_fault"  # the key, in a response's `extensions`, of the error that an HTTP 200 concealed
# The request options that only affect delivery, billing or logging. They change no reply.
_DELIVERY_OPTIONS = {
    "extra_headers",
    "extra_query",
    "metadata",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "timeout",
    "user",
}


class Call(NamedTuple):
    """One prompt and its reply, as a transcript records them."""

    prompt: str
    """The text that the model was given."""
    reply: str
    """The text that the model returned."""
    outcome: Outcome
    """Whether the reply gave a legal move, gave no move that could be read, or gave an illegal move."""
    reason: str
    """Why the reply was refused. It is empty for a legal move."""


class Listener(NamedTuple):
    """Lets an evaluation record a text agent's calls to its language model during one move, and stop them."""

    calls: list[Call]
    """The agent appends each call to this list."""
    stop: threading.Event | None
    """Once this event is set, the agent makes no more calls."""


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class NoMove(ValueError):
    """Raised when neither of a text agent's two replies gives a legal move. In `evaluate`, it forfeits the match."""


class CutReply(str):
    """The text of a reply that was cut off, for example by a token limit.

    Return one from a `TextAgent`'s function in place of a plain string. It counts as unreadable and is never parsed,
    since the model may have been about to change its answer.
    """

    reason = "the reply was cut off before its end"


class _Refusal(str):
    """The text with which a model declined to reply. It is kept in the transcript, and never parsed."""

    reason = "the reply declines to play"


class TextAgent:
    """An agent that plays through any function from a prompt to a reply, such as a call to a language model.

    For each move, it sends the text of `skyjo_env.prompts.prompt` and parses the reply. If the reply gives no legal
    move, it asks once more, with the reason. It never guesses a move.

    Args:
        complete: A plain or async function from the prompt to the reply's text. It must remember nothing between calls,
            and may be called from several threads. If the model was cut off, return a `CutReply`. If the server failed,
            raise an exception, which stops play and does not count against the model.
        name: The agent's name in results. The default is the name of the class.
        version: Text or a number that identifies the model and its settings. A folder of results then continues by
            itself with the same version, and refuses any other. Without a version, it continues only with
            `resume=True`.

    Raises:
        ValueError: If `complete` is not callable.

    Example:
        >>> import skyjo_agents
        >>> from skyjo_env import Game
        >>> agent = skyjo_agents.TextAgent(lambda prompt: "Answer: turn up column 1, row 1")
        >>> agent.act(Game(seed=0).view(0))
        12
    """

    thread_safe = True

    def __init__(
        self, complete: Callable[[str], str | Awaitable[str]], name: str | None = None, version: object = None
    ) -> None:
        if not callable(complete):
            raise ValueError(f"a TextAgent takes a function from a prompt to a reply, not {type(complete).__name__}")
        self.complete = complete
        self.name = name or type(self).__name__
        self.version = None if version is None else f"{version}, prompt {prompts.VERSION}"

    def earlier_version(self) -> str | None:
        """Return the string by which results stored by releases up to 0.5.0 identify this agent, to resume them.

        :meta private:
        """
        return self.version and str(self.version).replace(f", prompt {prompts.VERSION}", ", prompt 1")

    def act(self, view: View) -> int:
        """Prompt the model, and return the action that its reply names.

        Args:
            view: The view of the player to move.

        Returns:
            A legal action.

        Raises:
            NoMove: If neither of two replies gives a legal move.
            TypeError: If `complete` returns something other than text or None.
        """
        calls, stop = listener.get() or Listener([], None)
        prompt = prompts.prompt(view)
        for _ in range(_TRIES):
            if stop and stop.is_set():
                raise InterruptedError
            reply = awaited(self.complete(prompt))
            if not isinstance(reply, str | None):  # clients give None for an empty reply
                raise TypeError(f"complete must return the reply as text, not {type(reply).__name__}")
            try:
                if isinstance(reply, CutReply | _Refusal):
                    raise ValueError(reply.reason)
                action = prompts.parse(view, reply or "")
            except ValueError as error:
                outcome: Outcome = "illegal" if isinstance(error, IllegalAction) else "unreadable"
                calls.append(Call(prompt, reply or "", outcome, str(error)))
                prompt = prompts.second_prompt(view, str(error))
            else:
                calls.append(Call(prompt, reply or "", "move", ""))
                return action
        raise NoMove(f"no legal move in {_TRIES} replies: {calls[-1].reason}")


class ChatAgent(TextAgent):
    """The `TextAgent` that `chat` returns. Its version identifies the model and the options, but not the server."""

    def __init__(self, model: "_ChatModel") -> None:
        deciding = _deciding_options(model.options)
        digest = hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:12]
        super().__init__(model, f"{CHAT}{model.name}", f"{model.name} {digest}" if deciding else model.name)
        self._model = model

    def earlier_version(self) -> str:
        """Return the string by which results stored by releases up to 0.5.0 identify this agent.

        It has the model's name, and all request options except those whose names begin with `extra_`.
        """
        options = dict(sorted(self._plain_options().items()))
        spelled = f" {json.dumps(options, default=str)}" if options else ""
        return f"{self._model.name}{spelled}, prompt 1"

    def had_version(self, earlier: str) -> bool:
        """Return whether `earlier`, an agent's id in results from releases up to 0.5.0, means this model and options.

        Request options that cannot change a reply, such as `timeout`, are ignored.
        """
        if not (earlier.startswith(self._model.name) and earlier.endswith(", prompt 1")):
            return False
        try:
            options = json.loads(earlier.removeprefix(self._model.name).removesuffix(", prompt 1") or "{}")
        except ValueError:
            return False
        return isinstance(options, dict) and _deciding_options(options) == _deciding_options(self._plain_options())

    def _plain_options(self) -> dict[str, Any]:
        return {name: value for name, value in self._model.options.items() if not name.startswith("extra_")}


def _deciding_options(options: Mapping[str, Any]) -> Any:
    """Return the options that can change a reply, as JSON values. 0.0 becomes 0, since a server treats them alike."""
    body = {**options, **(options.get("extra_body") or {})}
    deciding = {name: value for name, value in body.items() if name not in {*_DELIVERY_OPTIONS, "extra_body"}}
    return json.loads(json.dumps(deciding, default=str), parse_float=_plain_number)


def _plain_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def chat(model: str, **options: Any) -> TextAgent:
    """Return an agent that plays through a model on a server with OpenAI's chat completions protocol.

    This is the agent "chat:MODEL" of the command line, and it needs the `chat` extra. The environment variable
    `OPENAI_BASE_URL` gives the server's address, unless the server is OpenAI's own. `OPENAI_API_KEY` gives the key, if
    the server needs one. Neither is ever stored.

    Args:
        model: The model's name on the server.
        **options: Passed on with each request, such as `temperature`, `max_tokens` and `extra_body`. The agent's
            version includes a hash of them, except for the options that cannot change a reply: `timeout`,
            `extra_headers`, `extra_query`, `user`, `metadata`, `store`, `service_tier`, `safety_identifier` and the
            `prompt_cache_` options. `timeout` is in seconds; its default is the environment variable
            `SKYJO_CHAT_TIMEOUT`, or else 600.

    Returns:
        A `TextAgent` with the name "chat:MODEL". No request is made until it is asked for a move.

    Raises:
        ValueError: If `model` is empty, if neither `OPENAI_BASE_URL` nor `OPENAI_API_KEY` is set, or if the options
            include `messages` or `stream`.
    """
    server = os.environ.get("OPENAI_BASE_URL", "").strip()
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not model.strip():
        raise ValueError(f"name the model too, as {CHAT}MODEL")
    if not (server or key):
        raise ValueError(f"{CHAT}{model} needs a server: set OPENAI_API_KEY, or OPENAI_BASE_URL, or both")
    for name in "messages", "stream":
        if options.get(name):
            raise ValueError(f"chat takes no {name!r}: it sends each prompt alone, and waits for the whole reply")
    typed_timeout = os.environ.get(TIMEOUT_VARIABLE, "").strip()
    timeout = checked_timeout(typed_timeout, TIMEOUT_VARIABLE) if typed_timeout else None
    return ChatAgent(_ChatModel(model, options, server, key, timeout))


def checked_timeout(typed: str | float, name: str) -> float:
    """Parse a timeout in seconds. For a bad one, raise a `ValueError` that refers to the setting as `name`."""
    try:
        if 0 < float(typed) <= _MAX_TIMEOUT:
            return float(typed)
    except ValueError:
        pass
    raise ValueError(f"{name} must be a number of seconds, above 0 and at most {_MAX_TIMEOUT:,}, not {typed!r}")


class _ChatModel:
    """A callable from a prompt to a server's reply. A pickled copy makes its own client in another process."""

    def __init__(self, name: str, options: dict[str, Any], server: str, key: str, timeout: float | None) -> None:
        self.name = name
        self.options = options
        self._key = key
        self._timeout = timeout
        openai = import_object("openai")
        self._client = openai.OpenAI(
            base_url=server or None,
            api_key=key or "none",
            timeout=timeout or openai.DEFAULT_TIMEOUT,
            max_retries=RETRIES,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_give_fault_its_status]}),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _ChatModel, (self.name, self.options, str(self._client.base_url), self._key, self._timeout)

    def __call__(self, prompt: str) -> str:
        request = {"model": self.name, "messages": [{"role": "user", "content": prompt}], **self.options}
        try:
            response = self._client.chat.completions.with_raw_response.create(**request).http_response
            reply = _reply_in(response.json())
            return type(reply)(self._without_key(reply)) if len(self._key) >= _SHORTEST_KEY else reply
        except Exception as error:
            fault = getattr(getattr(error, "response", None), "extensions", {}).get(_FAULT)
            problem = self._without_key(fault or f"{type(error).__name__}: {error}")
        # Raised outside the `except` block, so that it is not chained to the client's error, which holds the key.
        raise ConnectionError(problem[:500])

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _give_fault_its_status(response: Any) -> None:
    """Change the status of an error that came as HTTP 200 to an error status, so that the client handles it as one."""
    if not response.is_success:
        return
    response.read()
    body = response.text
    try:
        body = response.json()
        _reply_in(body)
    except ValueError as error:
        response.status_code = _status_in(body)
        response.extensions[_FAULT] = f"the server failed: {error}: {body}"


def _status_in(body: Any) -> int:
    """Return the HTTP status that a gateway quotes in the body of its error, or else 503."""
    error = body.get("error") if isinstance(body, dict) else None
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if code in map(str, range(400, 600)) else _UNAVAILABLE


def _reply_in(body: Any) -> str:
    """Return the model's reply in a chat completion. Raise a `ValueError` if the body shows that the server failed."""
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]} if not (body.get("error") or choice.get("error")):
            ending = str(choice.get("finish_reason", "stop")).lower()  # some simple servers leave it out
        case _:
            raise ValueError("its reply is no chat completion")
    text = text_of(message.get("content"))
    if ending in CUT_OFF:
        return CutReply(text or message.get("refusal") or "")
    if ending not in ENDED:
        raise ValueError(f"its finish_reason is {choice['finish_reason']!r}")
    return _Refusal(message["refusal"]) if message.get("refusal") and not text else text


def text_of(content: Any) -> str:
    """Return the text of a message's `content`, which may be None or a list of parts. Reasoning parts are left out."""
    match content:
        case str():
            return content
        case list():
            return "".join(map(text_of, content))
        case {"type": "text" | "output_text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
    return ""
