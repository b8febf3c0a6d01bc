"""The cluster that a transaction works on, with its clients and ledger, and how requests to it are retried."""

import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential, wait_random

from pawl.config import Config
from pawl.domain.errors import ClusterError, StoppingError
from pawl.domain.plans import ModelCheck
from pawl.domain.reports import Gap, ProgressEvent, ProgressListener
from pawl.evidence.cluster_state import cluster_identity, is_gone, namespace_uid
from pawl.evidence.collector import Collector
from pawl.evidence.evidence import Evidence
from pawl.evidence.managed_by import with_repairs_credited
from pawl.evidence.neighbours import MAX_NEIGHBOURS
from pawl.evidence.versions import new_versions
from pawl.ledger.ledger import Ledger
from pawl.ledger.proposals import WAITING
from pawl.tools.kube.client import KubeReader, wait_retry_after
from pawl.tools.llm import ChatModel
from pawl.transaction.writer import Writer


@dataclass(frozen=True)
class ClusterContext:
    """One cluster, with the configuration, clients and ledger that are needed to work on it."""

    config: Config
    collector: Collector
    writer: Writer
    ledger: Ledger
    listener: ProgressListener
    model: ChatModel | None = None
    stopping: threading.Event = field(default_factory=threading.Event)

    @property
    def kube(self) -> KubeReader:
        return self.collector.kube

    @cached_property
    def cluster(self) -> str:
        return cluster_identity(self.kube, self.config.cluster_id)

    def gather(self, namespace: str, beside: Collection[str] = ()) -> Evidence:
        """Collects a namespace's evidence, with its history and Pawl's recent writes, and records what is new.

        Failing callers are sought in the namespaces `beside` it, and in those with an incident that has a cause here.
        """
        blaming = (each for each in self.ledger.incidents.live(self.cluster) if namespace in each.namespaces_at_fault)
        others = sorted({*beside, *(each.namespace for each in blaming)} - {namespace})[:MAX_NEIGHBOURS]
        callers, gaps = [], []
        for other in others:
            try:
                callers += [] if is_gone(self.kube, other) else [self._gather(other)]
            except ClusterError as error:
                why = f"a namespace that may depend on this one could not be read ({error})"
                gaps.append(Gap(what=[other], why=why, bars_health=True))
        evidence = self._gather(namespace)
        evidence = replace(evidence, gaps=[*evidence.gaps, *gaps]) if gaps else evidence
        named = live_model_checks(self.ledger, self.cluster, namespace)
        checks = [check for check in named if check.service in evidence.view.objects]
        return self.collector.with_callers(self.collector.with_model_checks(evidence, checks), callers)

    def _gather(self, namespace: str) -> Evidence:
        histories, transactions = self.ledger.histories, self.ledger.transactions
        stored = histories.load(self.cluster, namespace, namespace_uid(self.kube, namespace))
        last_change = transactions.last_change(self.cluster, namespace)
        own_work = transactions.recent_work(self.cluster, namespace)
        evidence = histories.record(stored, self.collector.gather(namespace, stored.history, last_change, own_work))
        neighbours = {name: self._with_its_history(each) for name, each in evidence.neighbours.items()}
        return replace(evidence, neighbours=neighbours) if neighbours else evidence

    def _with_its_history(self, neighbour: Evidence) -> Evidence:
        """Adds a neighbour's history, if Pawl keeps one. It stores nothing of a namespace that it was not given."""
        name = neighbour.view.namespace
        history = self.ledger.histories.load(self.cluster, name, namespace_uid(self.kube, name)).history
        if not history.versions:
            return neighbour
        view = with_repairs_credited(neighbour.view, history.own_writes)
        own_work = self.ledger.transactions.recent_work(self.cluster, name)
        history = history.including(new_versions(history, view, own_work))
        return replace(neighbour, view=view, history=history, own_work=own_work)

    def pause(self, seconds: float) -> None:
        """Sleeps, and raises StoppingError on shutdown, as Ctrl-C does in the main thread. An undo never calls it."""
        if self.stopping.wait(seconds):
            raise StoppingError("the service is stopping")

    def say(self, stage: str, text: str, routine: bool = False) -> None:
        """Reports progress to the listener."""
        self.listener(ProgressEvent(stage, text, routine=routine))


T = TypeVar("T")


def with_retries(ctx: ClusterContext, attempt: Callable[[], T]) -> T:
    """Retries `attempt` after a conflict, a rate limit or an outage, for up to `timing.api_patience`."""
    return _repeat(ctx, attempt, lambda error: error.is_transient)


def with_undo_retries(ctx: ClusterContext, attempt: Callable[[], T]) -> T:
    """Like `with_retries`, but also waits out an expired token or a briefly missing right, as an undo must."""
    return _repeat(ctx, attempt, lambda error: error.is_transient or error.status in (401, 403, 404))


def _repeat(ctx: ClusterContext, attempt: Callable[[], T], worth_repeating: Callable[[ClusterError], bool]) -> T:
    return Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, ClusterError) and worth_repeating(error)),
        stop=stop_after_delay(ctx.config.timing.api_patience),
        wait=wait_exponential(0.05, 2) + wait_random(0, 0.05) + wait_retry_after(),
        reraise=True,
    )(attempt)


def live_model_checks(ledger: Ledger, cluster: str, namespace: str) -> Iterator[ModelCheck]:
    """The requests that measure a namespace's live incidents, which would otherwise seem to have ended.

    A model may have expected the wrong answer. So once its proposal is settled, a check asks only about the fault.
    """
    for incident in ledger.incidents.live(cluster, namespace):
        for proposal in ledger.proposals.of(incident.id):
            if proposal.episode == incident.episode:
                for check in proposal.preview.plan.checks:
                    yield check if proposal.state in WAITING else check.without_guesses()
