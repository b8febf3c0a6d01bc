"""The suite's own measure of an application's health: its pods, real requests, its SLO, and a run of each CronJob.

None of Pawl's code takes part.
"""

import secrets
import time
from dataclasses import dataclass, field

from pawl.domain.objects import Json, epoch_seconds
from pawl.drills.application import MAX_ERROR_RATIO
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.health import REQUEST_SPACING, is_served
from pawl.drills.lab.waiting import is_settled
from pawl.drills.mutants.api import Api

POLL_INTERVAL = 0.6
QUIET = 4
"""Seconds after a rollout within which failing requests show, in Prometheus too."""
SLO_WINDOW = 10
STARTING = ("ContainerCreating", "PodInitializing")


@dataclass
class Examiner:
    api: Api
    memory: float = 0
    """Seconds for which the application's entry goes on reporting a failure that has ended."""
    patience: float = 60
    """Seconds that a pod may take to become ready."""
    cron_jobs: list[Json] = field(default_factory=list)

    @property
    def fixture(self) -> Fixture:
        return self.api.fixture

    def symptom(self, known: bool = False) -> str | None:
        """Waits for what was just shipped to take effect, and says what is then wrong, if anything is.

        Errors must outlast the rollout, which may cause some by itself. A `known` symptom is believed sooner.
        """
        patience = self.patience / 2 if known else self.patience
        began = settled_at = served_at = time.monotonic()
        while True:
            pods, now = self._pods(), time.monotonic()
            reasons = [_why_stuck(pod, patience) for pod in self._unready(pods)]
            if any(reasons) and (all(reasons) or now - began > patience):
                return next(filter(None, reasons))
            if rolling := self._rolling(pods):
                if now - began > (2 * self.patience if reasons else patience):
                    return rolling
                settled_at = served_at = now
            else:
                served, erring = is_served(self.fixture), self._is_erring()
                served_at = time.monotonic() if served else served_at
                lasting = 1 if known else QUIET + self.memory
                if erring is not False and not served and time.monotonic() - served_at > lasting:
                    return "requests fail"
                if now - settled_at > SLO_WINDOW + QUIET + self.memory and erring:
                    return "the customers' requests fail"
                if now - settled_at > QUIET + (0 if served else self.memory) and not erring:
                    return self._failed_run()
            self.fixture.pause(POLL_INTERVAL)

    def flaw(self, patience: float, slo: bool = False) -> str | None:
        """Waits up to `patience` for ready pods and served requests, and says what is still wrong."""
        give_up_at = time.monotonic() + patience
        while flaw := self._flaw(slo):
            if time.monotonic() >= give_up_at:
                return flaw
            self.fixture.pause(POLL_INTERVAL)
        return None

    def hidden_flaw(self) -> str | None:
        """What neither the pods nor a request to the entry show: other requests that fail, or a CronJob's run."""
        return self._missed_slo() or self._failed_run()

    def recovers(self) -> bool:
        """Whether it becomes healthy, now that its objects are right again. A restart of every pod is the last try."""
        for pod in self._unready(self._pods()):
            self.api.delete(pod)  # It would wait out its back-off, or hold up its StatefulSet for ever.
        if not self.flaw(self.patience):
            return True
        self.restart_every_pod()
        return not self.flaw(2 * self.patience)

    def restart_every_pod(self) -> None:
        old = {pod["metadata"]["uid"]: pod for pod in self._pods() if pod["metadata"].get("ownerReferences")}
        for pod in old.values():
            self.api.delete(pod)
        self.fixture.wait(lambda: not any(p["metadata"]["uid"] in old for p in self._pods()), "the old pods to go")

    def _flaw(self, slo: bool) -> str | None:
        if flaw := self._rolling(self._pods()) or (self._missed_slo() if slo else None):
            return flaw
        for _ in range(2):
            if not is_served(self.fixture):
                return "requests fail"
            self.fixture.pause(REQUEST_SPACING)
        return None

    def _missed_slo(self) -> str | None:
        flaws = {True: "the SLO is not met", None: "the SLO has seen no traffic", False: None}
        return flaws[self._is_erring()] if self.fixture.application.slo else None

    def _is_erring(self) -> bool | None:
        """Whether the customers see errors. None if there is no SLO, or it has seen no traffic."""
        ratio = self.fixture.error_ratio() if self.fixture.application.slo else None
        return None if ratio is None else ratio > MAX_ERROR_RATIO

    def _pods(self) -> list[Json]:
        pods = [pod for place in self.fixture.places.values() for pod in place.items("pods")]
        return [pod for pod in pods if pod["spec"]["restartPolicy"] == "Always"]

    def _unready(self, pods: list[Json]) -> list[Json]:
        return [
            p for p in pods if "deletionTimestamp" in p["metadata"] or _condition(p, "Ready").get("status") != "True"
        ]

    def _rolling(self, pods: list[Json]) -> str | None:
        if unready := self._unready(pods):
            return f"pod/{unready[0]['metadata']['name']} is not ready"
        unsettled = [name for name, workload in self.fixture.workloads.items() if not is_settled(workload)]
        return f"{unsettled[0]} has not finished its rollout" if unsettled else None

    def _failed_run(self) -> str | None:
        """Runs each CronJob that still exists, as `kubectl create job --from` does for someone who will not wait."""
        for cron_job in filter(self.api.get, self.cron_jobs):
            name = cron_job["metadata"]["name"]
            metadata = {"name": f"{name[:50]}-{secrets.token_hex(3)}", "namespace": self.api.namespace_of(cron_job)}
            self.fixture.lab.kubectl(
                "create", "job", metadata["name"], "-n", metadata["namespace"], f"--from=cronjob/{name}"
            )
            if not self._completes({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}):
                return f"a run of cronjob/{name} does not succeed"
        return None

    def _completes(self, job: Json) -> bool:
        give_up_at = time.monotonic() + self.patience
        while time.monotonic() < give_up_at and (live := self.api.get(job)):
            if live["status"].get("succeeded") or _condition(live, "Failed"):
                return bool(live["status"].get("succeeded"))
            self.fixture.pause(POLL_INTERVAL)
        return False


def _condition(obj: Json, kind: str) -> Json:
    return next((each for each in obj["status"].get("conditions", []) if each["type"] == kind), {})


def _why_stuck(pod: Json, patience: float) -> str | None:
    if "deletionTimestamp" in pod["metadata"]:
        return None
    since = _condition(pod, "Ready").get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
    waited, name = time.time() - epoch_seconds(since), f"pod/{pod['metadata']['name']}"
    if waited > QUIET and (reason := _reason(pod)):
        return f"{name} shows {reason}"
    return f"{name} does not become ready" if waited > patience else None


def _reason(pod: Json) -> str | None:
    """Why a pod cannot run, where Kubernetes says so."""
    for status in (*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])):
        waiting, ended = status["state"].get("waiting", {}), status["state"].get("terminated", {})
        if waiting.get("reason", STARTING[0]) not in STARTING:
            return str(waiting["reason"])
        if ended and status["restartCount"] and not status["ready"]:
            return f"a container that keeps ending ({ended.get('reason')})"
    return "Unschedulable" if _condition(pod, "PodScheduled").get("reason") == "Unschedulable" else None
