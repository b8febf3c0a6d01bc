"""Which rights a change takes, and what Pawl says of those that it lacks."""

from types import SimpleNamespace

import pytest

from pawl.config import Config
from pawl.domain.errors import ClusterError
from pawl.domain.objects import Ref
from pawl.domain.plans import ActionCall, DryRun, Plan, RunbookJobs, Step, Write
from pawl.transaction.rights import MissingRightsError, check_rights

SITE = Ref(kind="Service", namespace="shop", name="site")


def check(write, answer, **settings):
    """`answer` stands in for the API server's authorizer."""
    access = SimpleNamespace(allows_each=lambda questions: [answer(*question) for question in questions])
    ctx = SimpleNamespace(
        kube=SimpleNamespace(discovery=None), config=Config(**settings), writer=SimpleNamespace(access=access)
    )
    call = ActionCall(action="any", target=write.target)
    return check_rights(
        ctx, "shop", DryRun(plan=Plan(calls=[call], summary=""), steps=[Step(call=call, writes=[write])])
    )


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (Write(verb="patch", target=SITE), "patch services in shop (to write)"),
        (
            Write(verb="create", target=SITE),
            "create services in shop (to write), nor to delete services in shop (to undo)",
        ),
        (
            Write(verb="evict", target=Ref(kind="Pod", namespace="shop", name="a")),
            "create pods/eviction in shop (to write), nor to patch pods in shop (to write)",
        ),
        (
            Write(verb="run", target=SITE, jobs=RunbookJobs(forward={}, inverse={})),
            "create jobs.batch in shop (to write)",
        ),
        (Write(verb="patch", target=Ref(kind="Node", name="a")), "patch nodes in the cluster (to write)"),
    ],
)
def test_each_kind_of_write_names_its_own_rights_and_its_undos(write, words):
    with pytest.raises(MissingRightsError) as refusal:
        check(write, lambda right, _: right.verb == "get" or right.kind == "Lease")
    assert str(refusal.value).startswith(f"Pawl is not allowed to {words}. ")


def test_only_a_change_that_takes_the_clusters_lock_needs_its_lease():
    def outside_kube_system(_, namespace):
        return namespace != "kube-system"

    settings = {"lock_scope": "namespace", "writes": {"lease_namespace": "kube-system"}}
    assert check(Write(verb="patch", target=SITE), outside_kube_system, **settings) == []
    with pytest.raises(MissingRightsError, match=r"leases.coordination.k8s.io in kube-system \(to lock\)"):
        check(Write(verb="patch", target=Ref(kind="Node", name="a")), outside_kube_system, **settings)


def test_a_server_that_will_not_tell_gives_a_warning():
    def refuse(*_):
        raise ClusterError("reviews are forbidden", 403)

    [warning] = check(Write(verb="patch", target=SITE), refuse)
    assert "could not ask" in warning
