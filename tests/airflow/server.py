"""A real Airflow, driven over its REST API as a person's browser would."""

import time
from functools import cache

import httpx


def eventually(look, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.5)
    return found


class Rest:
    def __init__(self, airflow):
        self.airflow = airflow
        self.client = cache(self._client)

    def browse(self, url, user):
        """A browser holds the login as a cookie."""
        token = self.client(user).headers["Authorization"].removeprefix("Bearer ")
        return httpx.get(url, cookies={"_token": token}, follow_redirects=True, timeout=60)

    def _client(self, user):
        login = {"username": user, "password": self.airflow.passwords[user]}
        token = httpx.post(f"{self.airflow.url}/auth/token", json=login, timeout=60).json()
        headers = {"Authorization": f"Bearer {token['access_token']}", "Connection": "close"}
        return httpx.Client(base_url=f"{self.airflow.url}/api/v2", headers=headers, timeout=60)

    def __call__(self, method, path, user="engineer", **options):
        response = self.client(user).request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def trigger(self, dag, **conf):
        eventually(lambda: self.client("engineer").get(f"/dags/{dag}").is_success)
        body = {"logical_date": None, "conf": conf}
        return Run(self, dag, self("POST", f"/dags/{dag}/dagRuns", json=body)["dag_run_id"])


class Run:
    def __init__(self, rest, dag, run_id):
        self.rest, self.dag, self.id = rest, dag, run_id
        self.path = f"/dags/{dag}/dagRuns/{run_id}"

    def task(self, name):
        return self.rest("GET", f"{self.path}/taskInstances/{name}")

    def log(self, name):
        path = f"{self.path}/taskInstances/{name}/logs/{self.task(name)['try_number']}"
        return str(self.rest("GET", path)["content"])

    def state(self):
        return self.rest("GET", self.path)["state"]

    def end(self):
        return eventually(lambda: (state := self.state()) in ("success", "failed") and state)

    def reaches(self, name, state):
        def there():
            assert self.state() not in ("success", "failed"), self.log(name)
            return self.task(name)["state"] == state

        eventually(there)

    def question(self, name="cycle.approve"):
        def unanswered():
            self.reaches(name, "awaiting_input")
            detail = self.rest("GET", f"{self.path}/taskInstances/{name}/-1/hitlDetails")
            return not detail["response_received"] and detail

        return eventually(unanswered)

    def _scheduler_saw_it_pause(self, name):
        """Airflow may retry a task that is answered in the few seconds before that."""
        lines = (self.rest.airflow.home / "scheduler.log").read_text().splitlines()
        own = "\n".join(line for line in lines if self.id in line and name in line)
        return own.rfind("state=awaiting_input") > own.rfind("Trying to enqueue") > -1

    def answer(self, user, option, reason="Looked at it", name="cycle.approve"):
        self.question(name)
        eventually(lambda: self._scheduler_saw_it_pause(name))
        body = {"chosen_options": [option], "params_input": {"reason": reason}}
        self.rest("PATCH", f"{self.path}/taskInstances/{name}/-1/hitlDetails", user, json=body)

    def logs(self, name, text):
        eventually(lambda: text in self.log(name))

    def mark_successful(self, name):
        self.rest("PATCH", f"{self.path}/taskInstances/{name}", json={"new_state": "success"})

    def clear(self, *names):
        body = {"dry_run": False, "only_failed": False, "dag_run_id": self.id, "task_ids": names}
        self.rest("POST", f"/dags/{self.dag}/clearTaskInstances", json=body)
