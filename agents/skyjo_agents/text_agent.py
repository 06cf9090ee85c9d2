"""Agents that play by text: any function from a prompt to a reply, and any server with OpenAI's protocol."""

import json
import os
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from skyjo_agents.support.imports import import_object
from skyjo_env import IllegalAction, View, prompts
from skyjo_env.agent import awaited

CHAT = "chat:"
Outcome = Literal["move", "unreadable", "illegal"]

_TRIES = 2
_RETRIES = 4  # by the client, of a request that times out or is refused for now
_SHORTEST_KEY = 8  # a shorter one is a local server's placeholder, which may be any word of a reply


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
                if isinstance(reply, CutReply):
                    raise ValueError("the reply was cut off before its end")
                action = prompts.parse(view, reply or "")
            except ValueError as error:
                outcome: Outcome = "illegal" if isinstance(error, IllegalAction) else "unreadable"
                calls.append(Call(prompt, reply or "", outcome, str(error)))
                prompt = prompts.second_prompt(view, str(error))
            else:
                calls.append(Call(prompt, reply or "", "move", ""))
                return action
        raise NoMove(f"no legal move in {_TRIES} replies: {calls[-1].reason}")


def chat(model: str, **options: Any) -> TextAgent:
    """The agent "chat:MODEL": that model, on the server that OPENAI_BASE_URL and OPENAI_API_KEY give.

    `options`, such as `temperature`, go into each request.
    """
    server, key = (os.environ.get(name, "").strip() for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"))
    if not model.strip():
        raise ValueError(f"name the model too, as {CHAT}MODEL")
    if not (server or key):
        raise ValueError(f"{CHAT}{model} needs a server: set OPENAI_API_KEY, or OPENAI_BASE_URL, or both")
    client = import_object("openai:OpenAI")(base_url=server or None, api_key=key or "none", max_retries=_RETRIES)

    def hidden(text: str) -> str:
        return text.replace(key, "[key]") if key else text

    def complete(prompt: str) -> str:
        request = {"model": model, "messages": [{"role": "user", "content": prompt}], **options}
        try:
            response = client.chat.completions.create(**request)
            if not getattr(response, "choices", None):
                raise ValueError(f"the server's reply is no chat completion: {response}")
            text, ending = response.choices[0].message.content or "", response.choices[0].finish_reason
            text = hidden(text) if len(key) >= _SHORTEST_KEY else text
            return CutReply(text) if ending in ("length", "content_filter") else text
        except Exception as error:
            problem = hidden(f"{type(error).__name__}: {error}")
        raise ConnectionError(problem[:500])  # out here it has no link to the client's error, which holds the key

    # Only the options that are plain numbers or words: headers and bodies may hold secrets.
    settings = {name: value for name, value in sorted(options.items()) if not name.startswith("extra_")}
    return TextAgent(complete, f"{CHAT}{model}", f"{model} {json.dumps(settings, default=str)}" if settings else model)
