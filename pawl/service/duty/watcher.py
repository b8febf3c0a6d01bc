"""Finds trouble before any alert does, keeps known-good snapshots, and follows each incident to its end."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from pawl.domain.errors import ClusterError, PawlError, TelemetryError, UsageError
from pawl.ledger.audit import EventKind
from pawl.sensing.view import is_gone
from pawl.service.diagnosing import a_few_of
from pawl.service.duty.chores import described, log_failure
from pawl.service.duty.lookout import Lookout
from pawl.service.duty.observing import LULL, Observation, farewell, observe
from pawl.service.duty.station import Station
from pawl.service.duty.weather import check_weather
from pawl.transaction.site import Site

CONCURRENCY = 4
BLIND_SWEEPS = 4
RESYNC_PERIOD = 3600
"""Seconds after which a namespace is observed even if nothing changed, in case a change was missed."""


class Watcher:
    """Observes the namespaces that may have changed, once per sweep."""

    def __init__(self, station: Station) -> None:
        self.station = station
        self.blind: dict[str, int] = {}
        """For each namespace whose health is unknown, for how many sweeps it has been."""
        self._lookout = Lookout(station.kube, station.settings.watcher.interval)
        self._skip_until: dict[str, float] = {}
        """Until when each namespace may be skipped, unless it changes. One that is not listed is due."""

    def sweep(self) -> None:
        station, site = self.station, self.station.site()
        try:
            committed = station.ledger.transactions.committed_lately_in(station.cluster)
            namespaces = self._due(site, set(filter(station.settings.covers, committed)))
            with ThreadPoolExecutor(CONCURRENCY) as pool:
                seen = dict(zip(namespaces, pool.map(lambda name: self._observe(site, name), namespaces), strict=True))
            # Before any investigation is queued, so that the first workload to fail in a storm is not repaired.
            check_weather(station, self._lookout)
        except ClusterError as error:
            self._report_unknown({"the cluster": str(error)})
            raise
        for namespace, observation in seen.items():
            for job in observation.jobs:
                station.ledger.jobs.add(job)
            if observation.sighting:
                station.ledger.sightings.store(station.cluster, namespace, observation.sighting)
            # A committed change may be to a kind that is not watched, where a revert would go unseen.
            self._skip_for(namespace, min(observation.rest, LULL) if namespace in committed else observation.rest)
        self._report_unknown({namespace: each.blindness for namespace, each in seen.items() if each.blindness})
        if seen and not self._skip_until and all(each.failed for each in seen.values()):
            raise PawlError(f"no namespace can be read: {seen[namespaces[0]].blindness}")
        if trouble := self._lookout.trouble:
            raise PawlError(trouble)

    def _due(self, site: Site, committed: set[str]) -> list[str]:
        """The namespaces to observe in this sweep.

        They leave `_skip_until` before they are observed, so a sweep that fails halfway loses no change.
        """
        watched, unfinished = self._watched(), self._with_open_problems()
        quiet, now = watched - self._lookout.stirred(watched) - unfinished, time.monotonic()
        self._skip_until = {name: until for name, until in self._skip_until.items() if name in quiet and until > now}
        if self._skip_until:
            stirrings = site.senses.stirrings()
            awake = watched if stirrings.everywhere else stirrings.namespaces
            for namespace in awake | self._lookout.namespaces_holding(stirrings.names):
                self._skip_until.pop(namespace, None)
        return sorted((watched | unfinished | committed) - self._skip_until.keys())

    def _skip_for(self, namespace: str, seconds: float) -> None:
        if seconds > 0:
            # With jitter, or all namespaces that were first seen together would come due together.
            self._skip_until[namespace] = time.monotonic() + min(seconds, RESYNC_PERIOD * random.uniform(0.5, 1))

    def _watched(self) -> set[str]:
        settings = self.station.settings
        if not settings.watcher.enabled:
            return set()
        if not any("*" in pattern for pattern in settings.namespaces):
            return set(settings.namespaces)
        present = self._lookout.listed("Namespace", keep=lambda each: each["metadata"])
        return set(filter(settings.covers, (each["name"] for each in present if "deletionTimestamp" not in each)))

    def _with_open_problems(self) -> set[str]:
        ledger, cluster = self.station.ledger, self.station.cluster
        live = {incident.namespace for incident in ledger.incidents.live(cluster)}
        return set(filter(self.station.settings.covers, live | ledger.storms.namespaces(cluster)))

    def _observe(self, site: Site, namespace: str) -> Observation:
        site.pause(0)
        try:
            return farewell(site, namespace) if is_gone(site.kube, namespace) else observe(site, namespace)
        except (ClusterError, TelemetryError, UsageError) as error:
            return Observation(blindness=str(error), failed=True)
        except PawlError:
            raise
        except Exception as error:  # noqa: BLE001 - One odd object must not blind the watcher everywhere else.
            if namespace not in self.blind:
                log_failure("watching", error, namespace=namespace)
            return Observation(blindness=described(error), failed=True)

    def _report_unknown(self, reasons: dict[str, str]) -> None:
        """Sends one notice for all namespaces whose health has now been unknown for `BLIND_SWEEPS` sweeps."""
        self.blind = {namespace: self.blind.get(namespace, 0) + 1 for namespace in reasons}
        if unknown := [namespace for namespace, sweeps in self.blind.items() if sweeps == BLIND_SWEEPS]:
            detail = f"cannot tell how {a_few_of(unknown)} is: {reasons[unknown[0]]}"
            self.station.ledger.audit.tell(None, "watcher", EventKind.BLIND, detail, cluster=self.station.cluster)
