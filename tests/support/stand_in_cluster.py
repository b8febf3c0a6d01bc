"""A stand-in for one namespace of a cluster, in memory, under the real watcher, graph, transactions and ledger.

It has no controllers, logs or metrics. Its pods are ready unless `crash` says otherwise.
"""

import time
from copy import deepcopy
from itertools import count
from types import SimpleNamespace

from pawl.config import Config
from pawl.domain.errors import ClusterError, LockLostError
from pawl.domain.objects import Ref
from pawl.evidence.managed_by import CREATED_BY
from pawl.service.controller.context import ControllerContext
from pawl.service.controller.manager import run_housekeeping
from pawl.service.controller.observation import observe
from pawl.service.controller.reconciler import Workers
from pawl.service.forks.context import ForkContext
from pawl.service.options import Options
from pawl.tools.kube.client import LogTail
from pawl.tools.kube.discovery import Catalogue, DiscoveryClient
from tests.support.objects import NAMESPACE, container, pod_spec, ref, resource, service, workload, written
from tests.support.past import CLUSTER

APPS = ("index", "loans")
SWEEP = 0.01
SETTINGS = {
    "cluster_id": CLUSTER,
    "lock_scope": "namespace",
    "timing": {"hold": 0.02, "deadline": 1, "rollout": 0.05, "controller_hold": 0.02, "lease": 3600},
    "service": {"watcher": {"interval": SWEEP}, "storm": {"nodes": False}},
}
LAST_EVENTS = "SELECT id, incident, event, detail FROM audit ORDER BY id DESC LIMIT 8"
TIMES = {
    "incidents": ("opened_at", "updated_at", "seen_at"),
    "runs": ("started_at", "ended_at"),
    "proposals": ("created_at", "expires_at"),
    "snoozes": ("until",),
    "pauses": ("until",),
    "audit": ("at",),
    "attempts": ("at",),
    "episode_entries": ("at",),
    "jobs": ("due_at",),
}


class StandInCluster:
    """Takes the place of the reader, its proxy and the writer."""

    context = "stand-in"
    access = SimpleNamespace(allows_each=lambda questions: [True] * len(questions))

    def __init__(self):
        self.proxy = self
        self.discovery = DiscoveryClient(None)
        self.discovery.catalogue = lambda: Catalogue({}, {})
        self.objects, self._versions, self.dies_after_a_write = {}, count(2), False
        self._put(resource("Namespace", NAMESPACE))
        for app in APPS:
            self.crash(app, False)
            self._put(service(app, (80, "http")))

    def misroute(self, app, port="nowhere", by="kubectl-edit"):
        edited = self.get(ref("Service", app))
        edited["spec"]["ports"][0]["targetPort"] = port
        self._put(written(edited, by, time.time(), ("spec", "ports")))

    def crash(self, app, crashes=True):
        """A fault that no change brought about, and that Pawl cannot repair."""
        spec = pod_spec(container(ports={8080: "http"}))
        for each in workload(app, spec, failing={"main": "ImagePullBackOff"} if crashes else None):
            self._put(each)

    def mend(self, app):
        self.crash(app, False)
        if self.is_broken(app):
            self.misroute(app, "http", by="kubectl-patch")

    def is_broken(self, app):
        pods = [pod for pod in self.list_all("Pod") if pod["metadata"]["labels"]["app"] == app]
        port = self.get(ref("Service", app))["spec"]["ports"][0]["targetPort"]
        return port not in ("http", 8080) or any(pod["status"]["phase"] != "Running" for pod in pods)

    def get(self, wanted):
        return deepcopy(self.objects.get(wanted))

    def list_all(self, kind, namespace="", fields=""):
        return [deepcopy(each) for each in self.objects.values() if each["kind"] == kind]

    def versions(self, kind, namespace):
        return {}, ""

    def secret_names(self, namespace):
        return set()

    def logs(self, *_, **__):
        return LogTail("", True)

    def ask(self, *_):
        raise ClusterError("the stand-in has no service proxy", 403)

    def try_patch(self, before, after):
        return after

    def try_create(self, body):
        return body

    def patch(self, before, after, manager, transaction):
        after = deepcopy(after)
        stored = self._put(
            after if before["spec"] == after["spec"] else written(after, manager, time.time(), ("spec", "ports"))
        )
        if self.dies_after_a_write and manager == "pawl":
            self.dies_after_a_write = False
            raise LockLostError("the process was killed")
        return stored

    def create(self, body, manager, transaction):
        annotations = {CREATED_BY: transaction}
        return self._put({**body, "metadata": {**body["metadata"], "uid": transaction, "annotations": annotations}})

    def delete(self, obj, manager, transaction):
        del self.objects[Ref.of(obj)]

    def _put(self, obj):
        for entry in obj["metadata"].get("managedFields", []):
            entry["apiVersion"] = obj["apiVersion"]
        obj["metadata"]["resourceVersion"] = str(next(self._versions))
        self.objects[Ref.of(obj)] = deepcopy(obj)
        return obj


class SteppedService:
    """The loops of `pawl serve` over a `StandInCluster`, each run when a test says so."""

    def __init__(self, ledger, **settings):
        self.ledger, self.cluster = ledger, StandInCluster()
        config = Config(**SETTINGS | settings)
        self.controller = ControllerContext(Options(), config, CLUSTER, self.cluster, self.cluster, ledger, ledger)
        self.sweep()

    @property
    def forks(self):
        return ForkContext(self.ledger, self.controller.config, self.controller.ctx())

    def sweep(self):
        seen = observe(self.controller.ctx(), NAMESPACE)
        for job in seen.jobs:
            self.ledger.jobs.add(job)
        if seen.observed_state:
            self.ledger.observed_states.store(CLUSTER, NAMESPACE, seen.observed_state)

    def work(self):
        """Does the housekeeping, and the jobs that are due."""
        run_housekeeping(self.controller, "svc-1")
        try:
            Workers(self.controller)._work_on(NAMESPACE)
        except LockLostError:
            self.restart()
        assert self.ledger.database.rows("SELECT * FROM jobs WHERE failures > 0") == []
        run_housekeeping(self.controller, "svc-1")

    def restart(self):
        """As after a SIGKILL, once the leases have run out."""
        self.ledger.database.rows("UPDATE locks SET expires_at = now()")

    def settle(self):
        """Runs until nothing has happened for two sweeps in a row."""
        events = [self.ledger.database.rows(LAST_EVENTS)]
        while len(events) < 3 or events[-1] != events[-3]:
            assert len(events) < 20, f"the service never comes to rest: {events[-1]}"
            time.sleep(2 * SWEEP)
            self.sweep()
            self.work()
            events.append(self.ledger.database.rows(LAST_EVENTS))

    def let_pass(self, seconds):
        """Moves the ledger's times back."""
        earlier = f"interval '{seconds} seconds'"
        shifts = [
            f"UPDATE {table} SET {', '.join(f'{c} = {c} - {earlier}' for c in cs)}" for table, cs in TIMES.items()
        ]
        self.ledger.database.rows("; ".join(["SET LOCAL session_replication_role = replica", *shifts]))
