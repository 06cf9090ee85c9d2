"""The table through Flask's test client."""

from skyjo_agents.web.app import create_app

MARKUP = "<img src=x onerror=alert(1)>"
FIRST_SEAT_STARTS = [9, 9, 4, *range(9), *range(12), 9]  # and can clear its 9s with the discard


class Table:
    """A match as the page sees it."""

    def __init__(self, lobby, seats=(None, "greedy"), **rules):
        self.client = create_app(lobby).test_client()
        self.id = self.client.post("/api/matches", json={"seats": seats, "rules": rules}).json["id"]
        self.path = f"/api/matches/{self.id}"
        self.state = self.look()

    def restart(self, lobby):
        """The same tab, once another server has taken over."""
        self.client = create_app(lobby).test_client()
        self.state = self.look()

    def look(self):
        return self.client.get(f"{self.path}?hints").json

    def send(self, action=None, step=None, **options):
        step = self.state["step"] if step is None else step
        return self.client.post(f"{self.path}/step?hints", json={"step": step, "action": action}, **options)

    def play(self, *actions):
        for action in actions:
            reply = self.send(action)
            assert reply.status_code == 200, reply.json
            self.state = reply.json
        return self.state

    def play_as_hinted(self):
        return self.play(self.state["hints"][0][0] if self.state["legal"] else None)

    def play_until(self, reached):
        while not reached(self.state):
            self.play_as_hinted()
        return self.state

    def stop(self):
        self.state = self.client.post(f"{self.path}/stop?hints", json={}).json
        return self.state

    def finish(self):
        self.play_until(lambda state: state["ended"])
        return self.client.get(f"{self.path}/record").data


def upload(client, data, name="match.json"):
    return client.post("/api/records", query_string={"name": name}, data=data, content_type="application/json")
