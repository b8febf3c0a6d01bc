"""Kubernetes Leases that name the ledger of an open transaction, so that a Pawl with another database stays out."""

from copy import deepcopy
from functools import partial

from pawl.domain.errors import ClusterError, RefusedError, suppress_status
from pawl.domain.objects import Json, Ref, annotations_of
from pawl.domain.plans import DryRun
from pawl.evidence.managed_by import CLUSTER_LEASE, CREATED_BY, WRITER_LEASE
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.locks import CLUSTER, namespace_scope
from pawl.transaction.context import ClusterContext, with_retries

MANAGER = "pawl-lease"


def scope_for(ctx: ClusterContext, namespace: str, change: DryRun) -> str:
    """The lock that a change needs. A Node or a volume has no namespace, so changing one takes the cluster's lock."""
    local = ctx.config.lock_scope == "namespace" and all(write.target.namespace for write in change.writes)
    return namespace_scope(namespace) if local else CLUSTER


def leases_of(ctx: ClusterContext, namespace: str, scope: str) -> list[Ref]:
    """The Leases that a transaction in the namespace holds under a lock of this scope."""
    own = Ref(kind="Lease", namespace=namespace, name=WRITER_LEASE)
    return [_cluster_lease(ctx), own] if scope == CLUSTER else [own]


def try_leases(ctx: ClusterContext, namespace: str, change: DryRun) -> None:
    """Creates a change's Leases as a dry run, which shows a missing namespace, a quota or an admission policy."""
    for ref in leases_of(ctx, namespace, scope_for(ctx, namespace, change)):
        try:
            ctx.writer.try_create(_new_lease(ctx, ref))
        except ClusterError as error:
            if error.may_have_landed or error.status == 401:
                raise
            if error.status != 409:  # Another transaction holds it now, and need not by the time of the approval.
                raise _cannot_keep([ref], error) from error


def claim_leases(ctx: ClusterContext, record: TransactionRecord) -> None:
    """Takes the transaction's Leases. Refuses if a Pawl with another database holds one."""
    try:
        for ref in leases_of(ctx, record.namespace, record.scope):
            with_retries(ctx, partial(_claim, ctx, record, ref))
        if record.scope != CLUSTER:
            _yield_to_cluster_writer(ctx)
    except ClusterError as error:
        if error.status not in (403, 404):
            raise
        raise _cannot_keep(leases_of(ctx, record.namespace, record.scope), error) from error


def release_leases(ctx: ClusterContext, record: TransactionRecord) -> None:
    for ref in leases_of(ctx, record.namespace, record.scope):
        with_retries(ctx, partial(_release, ctx, record, ref))


def _cannot_keep(leases: list[Ref], error: ClusterError) -> RefusedError:
    return RefusedError(
        f"Pawl has to keep a Lease in {' and '.join(ref.namespace for ref in leases)} while it writes, and {error}. "
        "With `lock_scope: namespace` it needs one only in the namespace it repairs"
    )


def _new_lease(ctx: ClusterContext, ref: Ref) -> Json:
    metadata, spec = {"name": ref.name, "namespace": ref.namespace}, {"holderIdentity": _holder(ctx)}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}


def _cluster_lease(ctx: ClusterContext) -> Ref:
    return Ref(kind="Lease", namespace=ctx.config.writes.lease_namespace, name=CLUSTER_LEASE)


def _holder(ctx: ClusterContext) -> str:
    return f"ledger {ctx.ledger.id} for cluster {ctx.cluster}"


def _claim(ctx: ClusterContext, record: TransactionRecord, ref: Ref) -> None:
    found = ctx.kube.get(ref)
    if found is None:
        ctx.writer.create(_new_lease(ctx, ref), MANAGER, record.id)
        return
    _refuse_if_foreign(ctx, found)
    ours = deepcopy(found)
    ours["metadata"].setdefault("annotations", {})[CREATED_BY] = record.id
    if ours != found:
        ctx.writer.patch(found, ours, MANAGER, record.id)


def _yield_to_cluster_writer(ctx: ClusterContext) -> None:
    with suppress_status(403):  # A cluster-wide writer also holds the Lease of the namespace it works in.
        if found := ctx.kube.get(_cluster_lease(ctx)):
            _refuse_if_foreign(ctx, found)


def _refuse_if_foreign(ctx: ClusterContext, lease: Json) -> None:
    # The Lease never expires: if its holder died, only that holder's journal can undo what it left.
    holder, ref = lease["spec"].get("holderIdentity"), Ref.of(lease)
    if holder != _holder(ctx):
        raise RefusedError(
            f"a Pawl with another database ({holder}) has a transaction open. If it has died, run `pawl recover` "
            f"with that database. If that is lost, check its work, then `kubectl -n {ref.namespace} delete {ref}`"
        )


def _release(ctx: ClusterContext, record: TransactionRecord, ref: Ref) -> None:
    try:
        found = ctx.kube.get(ref)
        if found and annotations_of(found).get(CREATED_BY) == record.id:
            ctx.writer.delete(found, MANAGER, record.id)
    except ClusterError as error:
        never_claimed = error.status == 403 and not ctx.ledger.journal.of(record.id)
        if error.status != 404 and not never_claimed:
            raise
