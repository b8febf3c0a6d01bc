"""Sends a storm as Alertmanager would, retrying each delivery until it gets a 200, and kills the service halfway."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue

import requests

from benchmarks.service.process import Served, alert
from pawl.domain.objects import Json

SENDERS = 4
RETRY_AFTER = 0.05


def send_storm(service: Served, namespaces: list[str], count: int, per_request: int) -> Json:
    alerts = [alert(namespaces[number % len(namespaces)], number) for number in range(count)]
    bodies: SimpleQueue[str] = SimpleQueue()
    for first in range(0, count, per_request):
        bodies.put(json.dumps({"version": "4", "status": "firing", "alerts": alerts[first : first + per_request]}))
    halfway, half = threading.Event(), bodies.qsize() // 2

    def send() -> int:
        with service.session() as session:
            retries = 0
            while body := _next(bodies):
                if bodies.qsize() <= half:
                    halfway.set()
                while not _is_taken(session, service.url, body):
                    retries += 1
                    time.sleep(RETRY_AFTER)
            return retries

    with ThreadPoolExecutor(SENDERS) as pool:
        began_at = time.monotonic()
        senders = [pool.submit(send) for _ in range(SENDERS)]
        halfway.wait()
        service.kill()
        killed_at = time.monotonic()
        service.start()
        down = time.monotonic() - killed_at
        retries = sum(sender.result() for sender in senders)
        seconds = time.monotonic() - began_at
    service.await_quiet()
    rows = service.database.rows
    stored = [row["labels"]["instance"] for row in rows("SELECT labels FROM alerts WHERE incident IS NOT NULL")]
    return {
        "alerts": count,
        "per_request": per_request,
        "seconds": round(seconds, 2),
        "seconds_down": round(down, 2),
        "per_second": round(count / seconds),
        "per_second_while_up": round(count / (seconds - down)),
        "retries": retries,
        "seconds_to_deal_with_all": round(time.monotonic() - began_at, 1),
        "lost": len({each["labels"]["instance"] for each in alerts} - set(stored)),
        "stored_twice": len(stored) - len(set(stored)),
        "faults": len(namespaces),
        "incidents": len(rows("SELECT 1 FROM incidents")),
        "proposals": len(rows("SELECT 1 FROM proposals")),
    }


def _next(bodies: SimpleQueue[str]) -> str | None:
    try:
        return bodies.get_nowait()
    except Empty:
        return None


def _is_taken(session: requests.Session, url: str, body: str) -> bool:
    try:
        answer = session.post(f"{url}/api/v1/alerts", data=body, timeout=30)
    except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
        return False
    if answer.status_code != 503:
        answer.raise_for_status()
    return answer.ok
