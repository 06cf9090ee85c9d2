"""How long the table's server takes to answer a move, over HTTP, with hints on and `champion` opponents."""

import http.client
import json
import subprocess
import sys
import tempfile
import time

import numpy as np

TARGET_MS = 100
TABLES = [("champion", 2), ("champion", 4), ("champion", 8), ("champion-search", 2)]


def call(connection, method, path, content=None):
    """The reply, and the milliseconds that it took."""
    start = time.perf_counter()
    connection.request(method, path, content and json.dumps(content), {"Content-Type": "application/json"})
    reply = json.load(connection.getresponse())
    return reply, 1000 * (time.perf_counter() - start)


def time_match(connection, opponent, players):
    """The time of every step of one match in which the person follows the hints, and of its review."""
    match, _ = call(connection, "POST", "/api/matches", {"seats": [None] + [opponent] * (players - 1)})
    path = f"/api/matches/{match['id']}"
    state, _ = call(connection, "GET", f"{path}?hints")
    times = []
    while not state["ended"]:
        action = state["hints"][0][0] if state["legal"] else None
        state, took = call(connection, "POST", f"{path}/step?hints", {"step": state["step"], "action": action})
        times.append(took)
    return times, call(connection, "GET", f"{path}/review")[1]


def main(folder):
    command = [sys.executable, "-m", "skyjo_agents", "play", "--port", "0", "--data", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = http.client.HTTPConnection(server.stdout.readline().split("/")[2])
            print("| opponents | players | moves | median | slowest | target | review of the match |")
            print("|---|--:|--:|--:|--:|--:|--:|")
            for opponent, players in TABLES:
                times, review = time_match(connection, opponent, players)
                figures = f"{np.median(times):.1f} ms | {max(times):.0f} ms | {TARGET_MS} ms | {review / 1000:.2f} s"
                print(f"| `{opponent}` | {players} | {len(times):,} | {figures} |")
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
