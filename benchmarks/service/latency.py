"""Measures the time from an alert's delivery to its proposal."""

import statistics
import time

from benchmarks.service.process import Served, alert
from pawl.domain.objects import Json
from pawl.drills.lab import wait_until

PENDING = "SELECT id FROM proposals WHERE state = 'pending'"


def proposal_for(service: Served, namespace: str, number: int) -> tuple[str, float]:
    began_at = time.monotonic()
    service.post("alerts", {"alerts": [alert(namespace, number)]})
    wait_until(lambda: service.database.rows(PENDING), "a proposal", 120, 0.02)
    seconds = time.monotonic() - began_at
    service.await_quiet()
    return service.database.rows(PENDING)[0]["id"], seconds


def timed(service: Served, namespace: str, samples: int) -> Json:
    stored, times = len(service.database.rows("SELECT 1 FROM incidents")), []
    for number in range(samples):
        forget_the_cooldown(service)
        proposal, seconds = proposal_for(service, namespace, number)
        service.post(f"proposals/{proposal}/reject", {})
        times.append(round(seconds, 2))
    return {"incidents_stored": stored, "median": statistics.median(times), "slowest": max(times), "seconds": times}


def forget_the_cooldown(service: Served) -> None:
    """Ages the recent incidents past the cooldown, so that each sample opens an incident of its own."""
    service.database.rows(
        """UPDATE incidents SET outcome = 'healthy', updated_at = now() - interval '1 hour', seen_at = NULL
           WHERE updated_at > now() - interval '1 hour'"""
    )
