"""Agents that play by text: any function from a prompt to a reply, and any server with OpenAI's protocol."""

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

RETRIES = 4  # of a request that times out, or that the server refuses for now or fails in
# The values of `finish_reason` with which a reply is the model's own. Any other reports a fault of the server's.
ENDED = "stop", "eos", "eos_token", "end_turn", "stop_sequence", "refusal", "tool_calls", "function_call"
CUT_OFF = "length", "max_tokens", "model_length", "content_filter"

_TRIES = 2
_MAX_TIMEOUT = 1_000_000  # seconds
_SHORTEST_KEY = 8  # a shorter one is a local server's placeholder, which may be any word of a reply
_UNAVAILABLE = 503
_FAULT = "skyjo_fault"  # among a response's extensions: what was wrong with one that came as a success
# The options that say how a request travels, or how it is billed and logged. They change no reply.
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
    prompt: str
    reply: str
    outcome: Outcome
    reason: str  # why the reply was refused


class Listener(NamedTuple):
    """Collects the calls that text agents make for one move. Once `stop` is set, they make no more."""

    calls: list[Call]
    stop: threading.Event | None


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class NoMove(ValueError):
    """A text agent's second reply gave no legal move either. In the arena, that forfeits its match."""


class CutReply(str):
    """A reply that stopped before its end. It is never read, since its last answer may not be the final one."""

    reason = "the reply was cut off before its end"


class _Refusal(str):
    """The words with which a model declined to reply. They are kept, and never read."""

    reason = "the reply declines to play"


class TextAgent:
    """Plays by `complete`, a plain or async function from a prompt to a reply, which must remember nothing.

    It asks once more if a reply gives no legal move, and then raises NoMove. `version` says which model and settings
    it is, so that kept matches go on only with the same.
    """

    thread_safe = True

    def __init__(
        self, complete: Callable[[str], str | Awaitable[str]], name: str | None = None, version: object = None
    ) -> None:
        if not callable(complete):
            raise ValueError(f"a TextAgent takes a function from a prompt to a reply, not {type(complete).__name__}")
        self.complete, self.name = complete, name or type(self).__name__
        self.version = None if version is None else f"{version}, prompt {prompts.VERSION}"

    def earlier_version(self) -> str | None:
        """Return the version that releases up to 0.5.0 stored for this agent."""
        return self.version and str(self.version).replace(f", prompt {prompts.VERSION}", ", prompt 1")

    def act(self, view: View) -> int:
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
    """Plays by a model on a server. Its version cannot say which server that is."""

    def __init__(self, model: "_ChatModel") -> None:
        deciding = _deciding_options(model.options)
        digest = hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:12]
        super().__init__(model, f"{CHAT}{model.name}", f"{model.name} {digest}" if deciding else model.name)
        self._model = model

    def earlier_version(self) -> str:
        """Return the version that releases up to 0.5.0 stored: it spelled out all options but the `extra_` ones."""
        options = dict(sorted(self._plain_options().items()))
        spelled = f" {json.dumps(options, default=str)}" if options else ""
        return f"{self._model.name}{spelled}, prompt 1"

    def had_version(self, earlier: str) -> bool:
        """Return whether that is its earlier version, but for options that change no reply."""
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
    """The options that can change a reply, as JSON values. 0 and 0.0 are the same, as they are to a server."""
    body = {**options, **(options.get("extra_body") or {})}
    deciding = {name: value for name, value in body.items() if name not in {*_DELIVERY_OPTIONS, "extra_body"}}
    return json.loads(json.dumps(deciding, default=str), parse_float=_plain_number)


def _plain_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def chat(model: str, **options: Any) -> TextAgent:
    """Return the agent "chat:MODEL": that model, on the server that OPENAI_BASE_URL and OPENAI_API_KEY give.

    Args:
        model: The model's name on the server.
        **options: Passed on with each request, such as `temperature` and `extra_body`. Those that can change a reply
            belong to the agent's version. `timeout` is in seconds, by default SKYJO_CHAT_TIMEOUT or else 600.

    Raises:
        ValueError: Without a model or a server, or for an option that cannot be used.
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
    """Return the typed timeout in seconds, or raise a ValueError that calls it by this name."""
    try:
        if 0 < float(typed) <= _MAX_TIMEOUT:
            return float(typed)
    except ValueError:
        pass
    raise ValueError(f"{name} must be a number of seconds, above 0 and at most {_MAX_TIMEOUT:,}, not {typed!r}")


class _ChatModel:
    """A function from a prompt to a server's reply. It can be sent to another process, which makes its own client."""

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
        raise ConnectionError(problem[:500])  # out here it has no link to the client's error, which holds the key

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _give_fault_its_status(response: Any) -> None:
    """Give an error's status to a fault that came as HTTP 200, so that the client retries it as it does any other."""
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
    """The HTTP status that a gateway quotes in its error, or else that of an outage."""
    error = body.get("error") if isinstance(body, dict) else None
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if code in map(str, range(400, 600)) else _UNAVAILABLE


def _reply_in(body: Any) -> str:
    """The model's reply in a chat completion. Raises ValueError unless the model ended it, or was cut off in it."""
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]} if not (body.get("error") or choice.get("error")):
            ending = str(choice.get("finish_reason", "stop")).lower()  # some simple servers never say
        case _:
            raise ValueError("its reply is no chat completion")
    text = text_of(message.get("content"))
    if ending in CUT_OFF:
        return CutReply(text or message.get("refusal") or "")
    if ending not in ENDED:
        raise ValueError(f"its finish_reason is {choice['finish_reason']!r}")
    return _Refusal(message["refusal"]) if message.get("refusal") and not text else text


def text_of(content: Any) -> str:
    """Return the text of a message's `content`, which may be None or a list of parts. Thoughts are left out."""
    match content:
        case str():
            return content
        case list():
            return "".join(map(text_of, content))
        case {"type": "text" | "output_text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
    return ""
