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

SIDE_BY_SIDE = 4
BLIND_SWEEPS = 4
LONGEST_REST = 3600
"""Seconds after which a namespace is looked at for no reason, in case something has slipped through."""


class Watcher:
    def __init__(self, station: Station) -> None:
        self.station = station
        self.blind: dict[str, int] = {}
        """For each namespace whose health cannot be told, for how many sweeps."""
        self._lookout = Lookout(station.kube, station.settings.watcher.interval)
        self._resting: dict[str, float] = {}
        """Until when each namespace needs no look, unless it stirs. Whatever is not here is due."""

    def sweep(self) -> None:
        station, site = self.station, self.station.site()
        try:
            committed = station.ledger.transactions.committed_lately_in(station.cluster)
            namespaces = self._due(site, set(filter(station.settings.covers, committed)))
            with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
                seen = dict(zip(namespaces, pool.map(lambda name: self._observe(site, name), namespaces), strict=True))
            # Before any look is queued, so that the first of a storm's casualties is not repaired.
            check_weather(station, self._lookout)
        except ClusterError as error:
            self._own_up({"the cluster": str(error)})
            raise
        for namespace, observation in seen.items():
            for job in observation.jobs:
                station.ledger.jobs.add(job)
            if observation.sighting:
                station.ledger.sightings.store(station.cluster, namespace, observation.sighting)
            # A commit may lie in a kind that is not watched.
            self._rest(namespace, min(observation.rest, LULL) if namespace in committed else observation.rest)
        self._own_up({namespace: each.blindness for namespace, each in seen.items() if each.blindness})
        if seen and not self._resting and all(each.failed for each in seen.values()):
            raise PawlError(f"no namespace can be read: {seen[namespaces[0]].blindness}")
        if trouble := self._lookout.trouble:
            raise PawlError(trouble)

    def _due(self, site: Site, committed: set[str]) -> list[str]:
        """Rest ends before the look, so a sweep that fails halfway loses no change."""
        watched, unfinished = self._watched(), self._with_unfinished_business()
        quiet, now = watched - self._lookout.stirred(watched) - unfinished, time.monotonic()
        self._resting = {name: until for name, until in self._resting.items() if name in quiet and until > now}
        if self._resting:
            stirrings = site.senses.stirrings()
            awake = watched if stirrings.everywhere else stirrings.namespaces
            for namespace in awake | self._lookout.namespaces_holding(stirrings.names):
                self._resting.pop(namespace, None)
        return sorted((watched | unfinished | committed) - self._resting.keys())

    def _rest(self, namespace: str, seconds: float) -> None:
        if seconds > 0:
            # At random, or all those that were first seen together would come due together.
            self._resting[namespace] = time.monotonic() + min(seconds, LONGEST_REST * random.uniform(0.5, 1))

    def _watched(self) -> set[str]:
        settings = self.station.settings
        if not settings.watcher.enabled:
            return set()
        if not any("*" in pattern for pattern in settings.namespaces):
            return set(settings.namespaces)
        present = self._lookout.listed("Namespace", keep=lambda each: each["metadata"])
        return set(filter(settings.covers, (each["name"] for each in present if "deletionTimestamp" not in each)))

    def _with_unfinished_business(self) -> set[str]:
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

    def _own_up(self, reasons: dict[str, str]) -> None:
        """Missing data is not health. One notice covers all that went dark together."""
        self.blind = {namespace: self.blind.get(namespace, 0) + 1 for namespace in reasons}
        if dark := [namespace for namespace, sweeps in self.blind.items() if sweeps == BLIND_SWEEPS]:
            detail = f"cannot tell how {a_few_of(dark)} is: {reasons[dark[0]]}"
            self.station.ledger.audit.tell(None, "watcher", EventKind.BLIND, detail, cluster=self.station.cluster)
