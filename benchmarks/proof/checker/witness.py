"""Watches a namespace while Pawl works in it, and then judges what happened."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import psycopg
from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_fixed

from benchmarks.proof.checker.claims import Claim, read_claims
from benchmarks.proof.checker.fields import Json, content
from benchmarks.proof.checker.health import Probe, Sample, take_sample
from benchmarks.proof.checker.history import History, assemble
from benchmarks.proof.checker.properties import judge
from benchmarks.proof.checker.verdicts import Verdict
from pawl.drills.lab import Lab, LabError

SAMPLE_INTERVAL = 0.7


class Witness:
    """Samples a namespace's health while Pawl works.

    `probe` returns the share of real requests that succeed. Without one, a gain is judged by pods and endpoints.
    """

    def __init__(self, lab: Lab, namespace: str, database_urls: Sequence[str], probe: Probe | None = None) -> None:
        self._lab, self._namespace, self._database_urls, self._probe = lab, namespace, database_urls, probe
        self._samples: list[Sample] = []
        self._leaving = threading.Event()
        self._sampler = threading.Thread(target=self._keep_sampling, daemon=True)
        self._since = time.time()
        self._final: History | None = None

    def __enter__(self) -> "Witness":
        self._since = time.time()
        self._sample()
        self._sampler.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._leaving.set()
        self._sampler.join()
        if error is None:
            self._final = self.history()

    def verdicts(self) -> dict[str, Verdict]:
        return judge(self.history())

    def history(self) -> History:
        """The history so far or, after the `with` block, as it stood when the block ended."""
        if self._final:
            return self._final
        self._sample()
        # The server logs a request after answering it, so the log can be a moment behind the objects.
        catching_up = Retrying(
            retry=retry_if_result(lambda history: bool(history.gaps)),
            stop=stop_after_attempt(5),
            wait=wait_fixed(0.5),
            retry_error_callback=lambda attempts: attempts.outcome and attempts.outcome.result(),
        )
        return catching_up(self._gather)

    def _gather(self) -> History:
        claims: list[Claim] = []
        ledgers_read, samples = True, sorted(self._samples, key=lambda sample: sample.began_at)
        for url in self._database_urls:
            try:
                claims += read_claims(url, self._namespace)
            except psycopg.Error:
                ledgers_read = False
        try:
            events = self._lab.audit_log()
            return assemble(self._namespace, self._since, events, claims, ledgers_read, samples, self._look_up)
        except (LabError, OSError) as error:
            return History([], [], samples, ledgers_read, [f"the cluster's record could not be read: {error}"])

    def _look_up(self, url: str) -> Json | None:
        response = self._lab.request(url)
        if response.status_code == 404:
            return None
        response.raise_for_status()
        return content(response.json())

    def _keep_sampling(self) -> None:
        while not self._leaving.wait(SAMPLE_INTERVAL):
            self._sample()

    def _sample(self) -> None:
        with suppress(LabError):  # A missing sample can only turn a verdict into unknown.
            self._samples.append(take_sample(self._lab, self._namespace, self._probe))
