"""Connects to a cluster and the ledger, for the use cases that may write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pawl.config import Config, load, locate
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.reports import ProgressEvent
from pawl.evidence.cluster_state import cluster_identity, namespace_uid
from pawl.evidence.collector import Collector
from pawl.ledger.holds import EVERYWHERE
from pawl.ledger.incidents import Run
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.ledger.locks import Lock, runs_scope
from pawl.service.oncall import known_cluster
from pawl.service.options import Options, trusted_files
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from pawl.tools.kube.resources import ApiResource
from pawl.transaction.context import ClusterContext
from pawl.transaction.writer import Writer


def clients_for(context: str | None) -> tuple[KubeReader, Writer]:
    credentials = load_credentials(context)
    kube = KubeReader(credentials)
    return kube, Writer(credentials, kube.discovery)


def find_kind(context: str | None, word: str) -> ApiResource:
    """The resource that kubectl would take `word` for, in the cluster of a kubeconfig's context."""
    return clients_for(context)[0].discovery.resource(word)


@contextmanager
def open_cluster_context(options: Options, namespace: str) -> Iterator[ClusterContext]:
    """Connects to the cluster and the ledger. A wrong configuration or namespace fails before any database starts."""
    config, (kube, writer) = options.load_config(), clients_for(options.context)
    collector, model = Collector(kube, config), options.model_in(config)
    namespace_uid(collector.kube, namespace)
    with open_ledger() as ledger:
        options.listener(_where(namespace, kube))
        yield ClusterContext(config, collector, writer, ledger, options.listener, model)


def cluster_context_of(options: Options, ledger: Ledger, run: Run, to_undo: bool = False) -> ClusterContext:
    """Connects as an earlier run did, with that run's configuration and context unless others are given."""
    config = config_of(options, run, to_undo)
    try:
        kube, writer = clients_for(options.context or run.context)
    except UsageError:
        # Another person's kubeconfig may name the context differently. Only the cluster's identity has to match.
        kube, writer = clients_for(options.context)
    ctx = ClusterContext(config, Collector(kube, config), writer, ledger, options.listener, options.model_in(config))
    if ctx.cluster != run.cluster:
        raise UsageError(f"{run.incident} belongs to another cluster than that of context {kube.context}")
    options.listener(_where(run.namespace, kube))
    return ctx


def _where(namespace: str, kube: KubeReader) -> ProgressEvent:
    return ProgressEvent("cluster", f"namespace {namespace} in context {kube.context}")


def config_of(options: Options, run: Run, to_undo: bool = False) -> Config:
    """An earlier run's configuration, unless another is named. The working directory has no say in it.

    An undo goes ahead even if the file is missing, or is no longer trusted.
    """
    stored, trusted = Path(run.config_path) if run.config_path else None, trusted_files()
    if options.config_path or stored in (None, locate(None)):
        return load(locate(options.config_path))
    if to_undo and stored and not stored.exists():
        why = f"{stored} is not on this machine"
    elif not (stored and stored in trusted):
        return load(stored)
    else:
        try:
            return trusted.load(stored)
        except UsageError:
            if not to_undo:
                raise
            why = f"{stored} has changed since you trusted it"
    options.listener(ProgressEvent("undo", f"{why}, so health may not be measurable"))
    return load(locate(None))


def cluster_of(options: Options) -> str:
    """The cluster's id. A configured one needs no credentials."""
    return options.load_config().cluster_id or cluster_and_client(options)[0]


def cluster_and_client(options: Options) -> tuple[str, KubeReader]:
    """The id and the client of the kubeconfig's cluster."""
    kube = clients_for(options.context)[0]
    return cluster_identity(kube, options.load_config().cluster_id), kube


def resolve_cluster(options: Options, ledger: Ledger, named: str | None) -> str:
    """The cluster that a snooze or a resume is for. It needs no credentials unless the database knows several."""
    if named:
        return known_cluster(ledger, named)
    known, configured = ledger.clusters(), options.load_config().cluster_id
    advice = f"Give --all-clusters, or --cluster with one of: {', '.join(known) or 'none is known yet'}"
    try:
        current = configured or cluster_of(options)
    except (ClusterError, UsageError) as error:
        if options.context or len(known) > 1:
            raise UsageError(f"cannot tell which cluster is meant: {error}. {advice}") from error
        return next(iter(known), EVERYWHERE)
    if known and current not in known:
        raise UsageError(f"the database knows nothing of this cluster, {current}. {advice}")
    return current


def lock_namespace(ctx: ClusterContext, namespace: str) -> Lock:
    """Takes the namespace's lock, so that one process at a time advances its runs. The others wait for it."""
    timing = ctx.config.timing
    return ctx.ledger.locks.acquire(
        ctx.cluster,
        runs_scope(namespace),
        timing.lease,
        patience=2 * timing.deadline * ctx.config.max_attempts,
        waiting=lambda holder: ctx.say("lock", f"waiting for process {holder}, which is working on {namespace}"),
    )
