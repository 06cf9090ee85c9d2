"""A stand-in for a language model, and a server on loopback that speaks OpenAI's protocol for it."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def legal_moves(prompt):
    return re.findall(r"^- (.*)", prompt.partition("Your legal moves:")[2], re.MULTILINE)


def quick_reply(prompt):
    """Draws and turns up a card whenever it can, so that its rounds are short."""
    moves = legal_moves(prompt)
    return f"Let me think.\n\n**Answer:** {'draw' if 'draw' in moves else moves[-1]}"


def completion(text, finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}  # or Inspect downloads a tokenizer
    return 200, {"id": "1", "model": "m", "choices": [choice], "usage": usage}


def refusal(status, message):
    return status, {"error": {"message": message}}


@contextmanager
def chat_server(respond, delay=0.0):
    """`respond(number, prompt, key)` gives a status and a body. Yields the base URL and the list of requests."""
    requests, lock = [], threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/chat/completions":
                self.send_error(404)
                return
            with lock:
                number = len(requests)
                requests.append(request)
            time.sleep(delay)
            status, body = respond(number, request["messages"][-1]["content"], self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *_):
            """A client that was killed is no error."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
