"""Runs and timelines that are narrowed to some objects. The cluster is a stand-in."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from pawl.domain.errors import NotFoundError
from pawl.domain.risk import RiskClass
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import Approver, RunSession
from pawl.service import timeline
from pawl.service.connections import lock_namespace
from pawl.service.options import Options
from pawl.service.repair import start_run
from pawl.service.selection import Targets
from tests.support.objects import NAMESPACE, container, pod_spec, ref, workload
from tests.support.stand_in_cluster import SETTINGS


@pytest.mark.parametrize(("env", "outcome"), [({"INDEX_URL": "http://index"}, "improved"), ({}, "resolved")])
def test_a_narrowed_run_does_not_end_an_incident_while_a_caller_still_fails(stepped, env, outcome):
    service = stepped(timing=SETTINGS["timing"] | {"deadline": 20})
    service.cluster.misroute("index")
    spec = pod_spec(container(ports={8080: "http"}, env=env))
    for each in workload("loans", spec, failing={"main": "ImagePullBackOff"}):
        service.cluster._put(each)
    ctx = service.controller.ctx()
    with lock_namespace(ctx, NAMESPACE) as held:
        session = RunSession(ctx, start_run(ctx, Options(), NAMESPACE), held, Approver("ada", RiskClass.ROUTINE))
        report = advance(session, selected=[ref("Service", "index")])
    assert [each.result.state for each in report.attempts] == ["committed"]
    assert (report.outcome, service.ledger.incidents.get(report.incident).outcome) == (outcome, outcome)


def test_the_timeline_of_a_deleted_object_can_be_asked_for(stepped, ledger, monkeypatch):
    service = stepped()
    kube, collector = service.cluster, service.controller.ctx().collector
    kube.discovery.resource = lambda word: SimpleNamespace(kind=word, group_kind=word, namespaced=True)
    kube.outlines = lambda resource, namespace, labels, name: [
        each for each in kube.list_all(resource.kind) if name in (None, each["metadata"]["name"])
    ]
    monkeypatch.setattr(timeline, "collector_for", lambda _: collector)
    monkeypatch.setattr(timeline, "_existing_ledger", lambda: nullcontext(ledger))

    def changes(*words):
        [found] = timeline.changes(Options(), Targets([NAMESPACE], words), 60)
        return [(each.name, each.what) for each in found.changes]

    changes()
    del kube.objects[ref("Service", "index")]
    changes()
    assert changes("Service/index") == changes("Service") == [("index", "was deleted")]
    with pytest.raises(NotFoundError, match="no service/indx"):
        changes("Service/indx")
