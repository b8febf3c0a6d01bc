"""Times the acknowledgement of a signed click from Slack, which waits 3 s for it."""

import json
import socket
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from urllib.parse import urlencode

import psycopg
from slack_sdk.signature import SignatureVerifier

from benchmarks.service.process import Served, alert, served
from pawl.domain.objects import Json
from pawl.drills.lab import Lab
from pawl.interfaces.api.middleware import ALERTS_PATH, SLACK_PATH

CHANNEL, APPROVER = "C0BENCHMARK", "U0BENCHMARK"
SECRET = {"env": "PAWL_API_TOKEN"}
"""Any value will do as the secret, and the service already has this variable."""
SENDERS = 100
CLICKS = 30
BETWEEN_CLICKS = 0.3


def timed(lab: Lab, config: Json, namespace: str) -> Json:
    with socket.socket() as deaf:  # Replies go nowhere: only the acknowledgement is measured.
        deaf.bind(("127.0.0.1", 0))
        slack = {"channel": CHANNEL, "approvers": [APPROVER], "bot_token": SECRET, "signing_secret": SECRET}
        slack["api_url"] = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        with served(lab, {**config, "service": {**config["service"], "slack": slack}}) as service:
            results = {"idle": _clicks(service)}
            with _storm(service, namespace):
                results["storm"] = _clicks(service)
                with psycopg.connect(service.environment["PAWL_DATABASE_URL"], connect_timeout=5) as blocker:
                    blocker.execute("LOCK pawl.alerts")
                    results["storm_and_hung_ledger"] = _clicks(service)
    return results


@contextmanager
def _storm(service: Served, namespace: str) -> Iterator[None]:
    over, numbers = threading.Event(), count()

    def send() -> None:
        with service.session() as session:
            while not over.is_set():
                session.post(service.url + ALERTS_PATH, json={"alerts": [alert(namespace, next(numbers))]}, timeout=60)

    with ThreadPoolExecutor(SENDERS) as pool:
        senders = [pool.submit(send) for _ in range(SENDERS)]
        try:
            yield
        finally:
            over.set()
    for sender in senders:
        sender.result()


def _clicks(service: Served) -> Json:
    times = []
    for _ in range(CLICKS):
        time.sleep(BETWEEN_CLICKS)
        times.append(round(_click(service), 3))
    return {"median": statistics.median(times), "slowest": max(times)}


def _click(service: Served) -> float:
    payload = {
        "type": "block_actions",
        "user": {"id": APPROVER},
        "channel": {"id": CHANNEL},
        "trigger_id": str(time.time()),
        "actions": [{"action_id": "acknowledge", "value": "inc-0"}],
    }
    body, stamp = urlencode({"payload": json.dumps(payload)}), str(int(time.time()))
    signature = SignatureVerifier(service.environment[SECRET["env"]]).generate_signature(timestamp=stamp, body=body)
    headers = {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": str(signature)}
    began_at = time.monotonic()
    with service.session() as session:
        session.post(service.url + SLACK_PATH, body, headers=headers, timeout=60).raise_for_status()
    return time.monotonic() - began_at
