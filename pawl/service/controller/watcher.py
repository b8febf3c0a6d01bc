"""The watcher: decides which namespaces to observe in each sweep, and stores and queues what it finds."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from pawl.domain.errors import ClusterError, PawlError, TelemetryError, UsageError
from pawl.domain.reports import a_few_of
from pawl.evidence.cluster_state import is_gone
from pawl.ledger.audit import EventKind
from pawl.service.controller.context import ControllerContext
from pawl.service.controller.informers import InformerSet
from pawl.service.controller.log_polling import LogPolling
from pawl.service.controller.loop import describe_error, log_failure
from pawl.service.controller.observation import POLL_PERIOD, Observation, observe, observe_deleted
from pawl.service.controller.storms import detect_storm
from pawl.transaction.context import ClusterContext

OBSERVER_THREADS = 4
SWEEPS_UNTIL_NOTICE = 4
RESYNC_PERIOD = 3600
"""Seconds after which a namespace is observed even if nothing changed, in case a change was missed."""
PARTLY_WATCHED_PERIOD = 300
"""Seconds between observations of a namespace in which some kind has no watch."""


class NamespaceWatcher:
    """Observes the namespaces that may have changed, once per sweep."""

    def __init__(self, controller: ControllerContext) -> None:
        self.controller = controller
        self.blind: dict[str, int] = {}
        """For each namespace whose health is unknown, for how many sweeps it has been."""
        self._informers = InformerSet(controller.kube, controller.settings.watcher.interval)
        self._log_polling = LogPolling()
        self._skip_until: dict[str, float] = {}
        """Until when each namespace may be skipped, unless it changes. One that is not listed is due."""

    def sweep(self) -> None:
        controller, ctx = self.controller, self.controller.ctx()
        try:
            committed = controller.ledger.transactions.committed_lately_in(controller.cluster)
            namespaces = self._due(ctx, set(filter(controller.settings.covers, committed)))
            with ThreadPoolExecutor(OBSERVER_THREADS) as pool:
                seen = dict(zip(namespaces, pool.map(lambda name: self._observe(ctx, name), namespaces), strict=True))
            for namespace in self._log_polling.turns(set(self._skip_until)):
                del self._skip_until[namespace]
                seen[namespace] = self._observe(ctx, namespace)
            # Before any investigation is queued, so that the first workload to fail in a storm is not repaired.
            detect_storm(controller, self._informers)
        except ClusterError as error:
            self._report_unknown({"the cluster": str(error)})
            raise
        for namespace, observation in seen.items():
            for job in observation.jobs:
                controller.ledger.jobs.add(job)
            if observation.observed_state:
                controller.ledger.observed_states.store(controller.cluster, namespace, observation.observed_state)
            self._log_polling.note(namespace, observation.needs_logs)
            if observation.readable is not None:
                self._informers.note_readable(namespace, observation.readable)
            # A committed change may be to a kind that is not watched, where a revert would go unseen.
            self._skip_for(
                namespace, min(observation.skip_for, POLL_PERIOD) if namespace in committed else observation.skip_for
            )
        self._report_unknown({namespace: each.why_unknown for namespace, each in seen.items() if each.why_unknown})
        if seen and not self._skip_until and all(each.failed for each in seen.values()):
            raise PawlError(f"no namespace can be read: {next(iter(seen.values())).why_unknown}")
        if trouble := self._informers.trouble:
            raise PawlError(trouble)

    def _due(self, ctx: ClusterContext, committed: set[str]) -> list[str]:
        """The namespaces to observe in this sweep.

        They leave `_skip_until` before they are observed, so a sweep that fails halfway loses no change.
        """
        watched, unfinished = self._watched(), self._with_open_problems()
        quiet, now = watched - self._informers.changed(watched) - unfinished, time.monotonic()
        self._skip_until = {name: until for name, until in self._skip_until.items() if name in quiet and until > now}
        if self._skip_until:
            active_signals = ctx.collector.active_signals()
            signalled = watched if active_signals.everywhere else active_signals.namespaces
            for namespace in signalled | self._informers.namespaces_holding(active_signals.names):
                self._skip_until.pop(namespace, None)
        return sorted((watched | unfinished | committed) - self._skip_until.keys())

    def _skip_for(self, namespace: str, seconds: float) -> None:
        if seconds > 0:
            period = RESYNC_PERIOD if self._informers.watches_all_of(namespace) else PARTLY_WATCHED_PERIOD
            # With jitter, or all namespaces that were first seen together would come due together.
            self._skip_until[namespace] = time.monotonic() + min(seconds, period * random.uniform(0.5, 1))

    def _watched(self) -> set[str]:
        settings = self.controller.settings
        if not settings.watcher.enabled:
            return set()
        if not any("*" in pattern for pattern in settings.namespaces):
            return set(settings.namespaces)
        present = self._informers.listed("Namespace", keep=lambda each: each["metadata"])
        return set(filter(settings.covers, (each["name"] for each in present if "deletionTimestamp" not in each)))

    def _with_open_problems(self) -> set[str]:
        ledger, cluster = self.controller.ledger, self.controller.cluster
        live = {name for each in ledger.incidents.live(cluster) for name in (each.namespace, *each.namespaces_at_fault)}
        return set(filter(self.controller.settings.covers, live | ledger.storms.namespaces(cluster)))

    def _observe(self, ctx: ClusterContext, namespace: str) -> Observation:
        ctx.pause(0)
        try:
            return observe_deleted(ctx, namespace) if is_gone(ctx.kube, namespace) else observe(ctx, namespace)
        except (ClusterError, TelemetryError, UsageError) as error:
            return Observation(why_unknown=str(error), failed=True)
        except PawlError:
            raise
        except Exception as error:  # noqa: BLE001 - One odd object must not blind the watcher everywhere else.
            if namespace not in self.blind:
                log_failure("watching", error, namespace=namespace)
            return Observation(why_unknown=describe_error(error), failed=True)

    def _report_unknown(self, reasons: dict[str, str]) -> None:
        """Sends one notice for all namespaces whose health has now been unknown for `SWEEPS_UNTIL_NOTICE` sweeps."""
        self.blind = {namespace: self.blind.get(namespace, 0) + 1 for namespace in reasons}
        if unknown := [namespace for namespace, sweeps in self.blind.items() if sweeps == SWEEPS_UNTIL_NOTICE]:
            detail = f"cannot tell how {a_few_of(unknown)} is: {reasons[unknown[0]]}"
            self.controller.ledger.audit.tell(None, "watcher", EventKind.BLIND, detail, cluster=self.controller.cluster)
