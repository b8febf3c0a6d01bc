"""Takes jobs from the queue and makes each parcel's label."""

import json
import time

from . import env, log, metrics, web
from .database import DatabaseClient
from .errors import ServiceError

RESULT_SECONDS = 10
JOBS = metrics.Counter("courier_label_jobs_total", "result", ("done", "expired", "error"))


class Worker:
    def __init__(self) -> None:
        self._queue = env.text("LABEL_QUEUE")
        self._render_time = env.duration("RENDER_MS", 0)
        self._database = DatabaseClient()

    def consume(self) -> None:
        log.write("info", "consuming", queue=self._queue)
        while True:
            try:
                if taken := self._database.do("BLPOP", self._queue, 1):
                    JOBS.add(self._render(json.loads(taken[1])))
            except (ServiceError, ValueError, KeyError) as error:
                JOBS.add("error")
                log.write("error", "cannot consume", queue=self._queue, error=error)
                time.sleep(0.5)

    def _render(self, job: web.Body) -> str:
        if time.time() > job["expires"]:
            return "expired"
        time.sleep(self._render_time)
        key = f"label:{job['reference']}"
        self._database.do("RPUSH", key, f"{job['depot']}-{job['reference']}".upper())
        self._database.do("EXPIRE", key, RESULT_SECONDS)
        return "done"


def main() -> None:
    web.background(Worker().consume)
    web.run({})
