"""A running `pawl serve` as the agent. The drill uses only its HTTP API, as any alert sender or approver does."""

import os
import time
from contextlib import suppress
from typing import Any

import requests

from pawl.domain.alerts import DRILL_LABEL
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json
from pawl.drills.bench.account import Account
from pawl.drills.bench.stage import Stage
from pawl.drills.lab import LabError
from pawl.ledger.drills import Calibration

TIMEOUT = 15
POLL = 0.5
QUIET = 3
"""Seconds that the service must stay idle to count as done."""
WORST_FIRST = ("escalated", "unknown", "improved", "awaiting_approval", "unhealthy", "resolved", "healthy")


class ServiceAgent:
    def __init__(self, url: str, approves: bool) -> None:
        if not (token := os.environ.get("PAWL_API_TOKEN", "").strip()):
            raise UsageError("--service needs an admin's token in PAWL_API_TOKEN")
        self._url, self._headers, self._approves = url.rstrip("/"), {"Authorization": f"Bearer {token}"}, approves

    def register(self, cluster: str, namespace: str, seconds: float, learns: bool, stands_for: str) -> str:
        """Registers a drill, and returns its id.

        The namespace stays snoozed until the symptom shows, or the service's watcher would start on the set-up.
        """
        body = {"namespace": namespace, "seconds": seconds, "learn": learns, "stands_for": stands_for}
        drill = self._call("POST", "drills", {**body, "cluster": cluster})
        self._call("POST", f"namespaces/{namespace}/snooze", {"seconds": seconds, "reason": "a drill is being set up"})
        return str(drill["id"])

    def end(self, drill: str, problem: str) -> None:
        ended = self._call("POST", f"drills/{drill}/end", {"problem": problem})
        with suppress(RefusedError):  # The drill was interrupted while no snooze was set.
            self._call("DELETE", f"namespaces/{ended['namespace']}/snooze")

    def calibrate(self, drill: str, record: Calibration) -> None:
        self._call("POST", f"drills/{drill}/end", {"ruling": record.model_dump(exclude={"agent"})})

    def work(self, stage: Stage, time_limit: float) -> tuple[Account, list[str]]:
        """Sends the alerts and waits until the service is idle. Returns its report and its audit trail."""
        self._call("DELETE", f"namespaces/{stage.namespace}/snooze")
        self._call("POST", "alerts", {"alerts": _alerts_of(stage)})
        give_up_at = (busy_at := time.monotonic()) + time_limit
        while time.monotonic() < min(busy_at + QUIET, give_up_at):
            stage.pause(POLL)
            busy_at = time.monotonic() if self._is_busy(stage.namespace) else busy_at
        # The judge restarts every pod, which must not look like a fix that did not hold.
        self._call(
            "POST", f"namespaces/{stage.namespace}/snooze", {"seconds": 600, "reason": "a drill is being judged"}
        )
        stories = [self._call("GET", f"incidents/{each['id']}") for each in reversed(self._incidents(stage.namespace))]
        trail = [f"{e['at'][11:19]} {e['subject']} {e['event']} {e['detail']}" for s in stories for e in s["audit"]]
        return _report_of(stories), trail

    def _is_busy(self, namespace: str) -> bool:
        unread = [
            a
            for a in self._call("GET", f"alerts?namespace={namespace}")["items"]
            if a["state"] in ("received", "queued")
        ]
        outcomes = {each["id"]: each["outcome"] for each in self._incidents(namespace)}
        for incident, outcome in outcomes.items():
            if outcome == "awaiting_approval" and self._approves:
                with suppress(RefusedError):  # A person was quicker.
                    self._call("POST", f"proposals/{incident}/approve")
        return bool(unread) or bool({"unhealthy", "awaiting_approval"} & set(outcomes.values()))

    def _incidents(self, namespace: str) -> list[Json]:
        return [each for each in self._call("GET", f"incidents?namespace={namespace}")["items"] if each["drill"]]

    def _call(self, method: str, path: str, body: Json | None = None) -> Any:
        try:
            answer = requests.request(
                method, f"{self._url}/api/v1/{path}", json=body, headers=self._headers, timeout=TIMEOUT
            )
            document = answer.json()
        except requests.RequestException as error:
            raise LabError(f"no Pawl answers at {self._url}: {type(error).__name__}") from error
        if not answer.ok:
            kind = {401: UsageError, 403: UsageError, 409: RefusedError}.get(answer.status_code, LabError)
            raise kind(f"the service answered {answer.status_code}: {document.get('detail')}")
        return document


def _alerts_of(stage: Stage) -> list[Json]:
    """The namespace's firing alerts, with the drill's label. If none fires, one alert that names only the namespace."""
    firing = [alert for alert in stage.lab.alerts() if alert["labels"].get("namespace") == stage.namespace]
    page = {"labels": {"alertname": "SomethingLooksWrong", "namespace": stage.namespace}}
    return [
        {**each, "status": "firing", "labels": {**each["labels"], DRILL_LABEL: "true"}} for each in firing or [page]
    ]


def _report_of(stories: list[Json]) -> Account:
    if not stories:
        return Account(outcome="healthy", reason="it opened no incident", tokens=0)
    worst = min(stories, key=lambda story: WORST_FIRST.index(story["outcome"]))
    return Account(
        outcome=worst["outcome"],
        reason=worst["reason"],
        causes=[story["causes"][0] for story in stories if story["causes"]]
        + [cause for story in stories for cause in story["causes"][1:]],
        attempts=[attempt for story in stories for attempt in story["attempts"]],
        tokens=sum(story["tokens"] for story in stories),
    )
