"""Real requests, which owe nothing to Prometheus or to what pods say of themselves."""

from concurrent.futures import ThreadPoolExecutor

from pawl.drills.bench.stage import Stage
from pawl.drills.lab import LabError

PATIENCE = 3
"""Seconds after which a request counts as failed."""
SPACING = 0.15


def is_served(stage: Stage) -> bool:
    """Whether one real request succeeds. It relies neither on Prometheus nor on the pods' status."""
    path = stage.fill(f"/api/v1/namespaces/{stage.application.entry_namespace}/services/{stage.application.entry}")
    try:
        response = stage.lab.request(path, "POST", timeout=PATIENCE)
        answer = response.json() if response.ok else None
    except (LabError, ValueError):
        return False  # No answer and a garbled answer are both failures that a customer sees.
    return isinstance(answer, dict) and stage.application.accepts(answer)


def failing_share(stage: Stage, requests: int) -> float:
    """Sends `requests` at a steady rate, however long the earlier ones take, and returns the share that fail."""
    with ThreadPoolExecutor(requests) as pool:
        sent = []
        for _ in range(requests):
            sent.append(pool.submit(is_served, stage))
            stage.pause(SPACING)
    return sum(not request.result() for request in sent) / requests
