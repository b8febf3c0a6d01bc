"""Kubernetes Leases that name the ledger of an open transaction, so that a Pawl with another database stays out."""

from copy import deepcopy
from functools import partial

from pawl.domain.errors import ClusterError, RefusedError
from pawl.domain.objects import Json, Ref, annotations_of
from pawl.ledger.locks import CLUSTER
from pawl.ledger.transactions import Record
from pawl.sensing.owners import CLUSTER_LEASE, CREATED_BY, WRITER_LEASE
from pawl.transaction.patience import patiently
from pawl.transaction.site import Site

MANAGER = "pawl-lease"


def claim_leases(site: Site, record: Record) -> None:
    """Takes the transaction's Leases. Refuses if a Pawl with another database holds one."""
    try:
        for ref in _leases(site, record):
            patiently(site, partial(_claim, site, record, ref))
        if record.scope != CLUSTER:
            _yield_to_cluster_writer(site)
    except ClusterError as error:
        if error.status not in (403, 404):
            raise
        places = " and ".join(ref.namespace for ref in _leases(site, record))
        raise RefusedError(
            f"Pawl has to keep a Lease in {places} while it writes, and {error}. "
            "With `lock_scope: namespace` it needs one only in the namespace it repairs"
        ) from error


def release_leases(site: Site, record: Record) -> None:
    for ref in _leases(site, record):
        patiently(site, partial(_release, site, record, ref))


def _leases(site: Site, record: Record) -> list[Ref]:
    own = Ref(kind="Lease", namespace=record.namespace, name=WRITER_LEASE)
    return [_cluster_lease(site), own] if record.scope == CLUSTER else [own]


def _cluster_lease(site: Site) -> Ref:
    return Ref(kind="Lease", namespace=site.config.writes.lease_namespace, name=CLUSTER_LEASE)


def _holder(site: Site) -> str:
    return f"ledger {site.ledger.id} for cluster {site.cluster}"


def _claim(site: Site, record: Record, ref: Ref) -> None:
    found = site.kube.get(ref)
    if found is None:
        metadata = {"name": ref.name, "namespace": ref.namespace}
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
        site.writer.create({**lease, "spec": {"holderIdentity": _holder(site)}}, MANAGER, record.id)
        return
    _refuse_if_foreign(site, found)
    ours = deepcopy(found)
    ours["metadata"].setdefault("annotations", {})[CREATED_BY] = record.id
    if ours != found:
        site.writer.patch(found, ours, MANAGER, record.id)


def _yield_to_cluster_writer(site: Site) -> None:
    try:
        found = site.kube.get(_cluster_lease(site))
    except ClusterError as error:
        if error.status == 403:
            return  # A cluster-wide writer also holds the Lease of the namespace it works in.
        raise
    if found:
        _refuse_if_foreign(site, found)


def _refuse_if_foreign(site: Site, lease: Json) -> None:
    # The Lease never expires: if its holder died, only that holder's journal can undo what it left.
    holder, ref = lease["spec"].get("holderIdentity"), Ref.of(lease)
    if holder != _holder(site):
        raise RefusedError(
            f"a Pawl with another database ({holder}) has a transaction open. If it has died, run `pawl recover` "
            f"with that database. If that is lost, check its work, then `kubectl -n {ref.namespace} delete {ref}`"
        )


def _release(site: Site, record: Record, ref: Ref) -> None:
    try:
        found = site.kube.get(ref)
        if found and annotations_of(found).get(CREATED_BY) == record.id:
            site.writer.delete(found, MANAGER, record.id)
    except ClusterError as error:
        never_claimed = error.status == 403 and not site.ledger.journal.of(record.id)
        if error.status != 404 and not never_claimed:
            raise
