"""A ConfigMap's value that only the name of its variable marks as a credential."""

import json
from types import SimpleNamespace

import pytest

from pawl.config import Config
from pawl.domain.errors import UsageError
from pawl.domain.plans import RefusedPlanError
from pawl.domain.reports import Attempt, Report, TransactionResult
from pawl.evidence.changes import timeline
from pawl.service.manual_actions import manual_plan
from pawl.service.views import DryRunView, FieldChangeView, ReportView
from pawl.transaction.dry_run import dry_run_plan
from tests.support.cases import causes_in, crashing, unready
from tests.support.objects import (
    LATELY,
    NAMESPACE,
    applied,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    step,
    workload,
)

# Too short to be recognised by their text.
OLD, NEW = "qz1x", "wv2y"
BY_REFERENCE = {"env": [{"name": "DB_PW", "valueFrom": {"configMapKeyRef": {"name": "tuning", "key": "db"}}}]}
BY_PREFIX = {"envFrom": [{"prefix": "PASSWORD_", "configMapRef": {"name": "tuning"}}]}
each_way = pytest.mark.parametrize("taking", [BY_REFERENCE, BY_PREFIX], ids=["reference", "prefix"])


def drafted(found, plan):
    """As far as a preview gets with writes turned off, which needs no cluster."""
    ctx = SimpleNamespace(config=Config(writes={"enabled": False}), kube=SimpleNamespace(get=found.view.objects.get))
    with pytest.raises(RefusedPlanError) as refusal:
        dry_run_plan(ctx, found, plan, by_person=True)
    return refusal.value.preview


def edited(taking):
    tuning = applied(configmap("tuning", {"db": NEW}), {"data": {"db": OLD}})
    return evidence(crashing(pod_spec(container() | taking)), tuning)


def holds_a_value(document):
    return any(value in json.dumps(document) for value in (OLD, NEW))


@each_way
def test_a_repair_writes_the_value_and_no_report_shows_it(taking):
    found = edited(taking)
    causes = causes_in(found)
    [plan, *_] = [plan for cause in causes if cause.kind == "ConfigMap" for plan in cause.repairs]
    change = drafted(found, plan)
    attempt = Attempt(transaction="txn-1", previews=[change], result=TransactionResult(state="undone"))
    stored = Report(outcome="escalated", causes=causes, attempts=[attempt], preview=change).model_dump_json()
    report = Report.model_validate_json(stored)
    document = ReportView.of(report).model_dump(mode="json")

    assert change.plan == plan
    assert [(each.old, each.new) for each in report.preview.writes[0].changes] == [(NEW, OLD)]
    assert document["change"]["diff"][0]["changes"] == [{"field": "data.db", "old": "[hidden]", "new": "[hidden]"}]
    assert "is not printed" in document["change"]["kubectl"][0]
    assert not holds_a_value(document)


@each_way
def test_the_timeline_hides_it(taking):
    shown = [
        FieldChangeView.of(change).model_dump(mode="json")
        for edit in timeline(edited(taking))
        for change in edit.changes
    ]
    assert shown == [{"field": "data.db", "old": "[hidden]", "new": "[hidden]"}]


@pytest.mark.parametrize("immutable", [False, True])
def test_a_persons_own_change_hides_it_even_if_it_is_refused_without_a_diff(immutable):
    found = evidence(
        workload("index", pod_spec(container() | BY_REFERENCE)), configmap("tuning", {"db": OLD}, immutable=immutable)
    )
    plan = manual_plan("k8s.configmap_flag_set", "configmap/tuning", NAMESPACE, {"key": "db", "value": NEW})
    document = DryRunView.of(drafted(found, plan)).model_dump(mode="json")
    assert (document["actions"][0]["params"]["value"], bool(document["diff"])) == ("[hidden]", not immutable)
    assert not holds_a_value(document)


def test_a_recreated_configmap_hides_it_and_shows_its_other_keys():
    reader = workload("index", pod_spec(container() | BY_REFERENCE))
    found = evidence(reader, known_good=[reader, configmap("tuning", {"db": OLD, "mode": "fast"})])
    document = DryRunView.of(drafted(found, manual_plan("k8s.recreate", "configmap/tuning", NAMESPACE, {}))).model_dump(
        mode="json"
    )
    assert document["diff"][0]["object"]["data"] == {"db": "[hidden]", "mode": "fast"}
    assert not holds_a_value(document)


def test_an_edit_confirms_no_guess_at_it():
    with pytest.raises(UsageError, match="outside any credential"):
        step(edited(BY_REFERENCE), "k8s.configmap_edit", ref("ConfigMap", "tuning"), key="db", old=NEW[:2], new="x")


def test_a_value_under_an_ordinary_name_stays_readable():
    taking = {"env": [BY_REFERENCE["env"][0] | {"name": "DB_NAME"}]}
    shown = [
        FieldChangeView.of(change).model_dump(mode="json")
        for edit in timeline(edited(taking))
        for change in edit.changes
    ]
    assert shown == [{"field": "data.db", "old": OLD, "new": NEW}]


def test_the_copy_of_a_misnamed_configmap_hides_it():
    stuck = unready(pod_spec(container() | BY_REFERENCE), says={"Failed": 'configmap "tuning" not found'})
    found = evidence(stuck, resource("ConfigMap", "tunning", created=LATELY, data={"db": OLD}))
    [cause] = causes_in(found)
    document = DryRunView.of(drafted(found, cause.repairs[0])).model_dump(mode="json")
    assert document["diff"][0]["object"]["data"] == {"db": "[hidden]"}
    assert not holds_a_value(
        [document, ReportView.of(Report(outcome="escalated", causes=[cause])).model_dump(mode="json")]
    )
