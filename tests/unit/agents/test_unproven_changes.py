"""What a report says of the faults that have no symptom yet: the next run's, the next pod's, and a lost address."""

from dataclasses import replace

import pytest

from pawl.actions.k8s.workloads import RolloutUndo
from pawl.agents import pipeline
from pawl.agents.unproven_changes import loaded_with_no_way_back, outlived_by_a_restart
from pawl.domain.plans import DryRun, Plan, Step, Write
from pawl.domain.signals import Weights
from pawl.evidence.history import History, OwnWork
from pawl.evidence.known_good import seen_failing
from pawl.evidence.versions import new_versions
from tests.support.kinds import claim, cronjob, ingress, job, pod, route
from tests.support.objects import (
    NAMESPACE,
    NOW,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    slo,
    stamp,
    workload,
    written,
)

CURED = ["SLO loans-errors"]
ACCOUNT = resource("ServiceAccount", "reporter")
BINDING = resource(
    "RoleBinding",
    "reads",
    roleRef={"kind": "Role", "name": "reader"},
    subjects=[{"kind": "ServiceAccount", "name": "reporter", "namespace": NAMESPACE}],
)


def role(verb):
    return resource("Role", "reader", rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": [verb]}])


def nightly(schedule="0 3 * * *", **fields):
    spec = pod_spec(container(**fields), serviceAccountName="reporter")
    return cronjob("report", "Complete", spec=spec, schedule=schedule)


def after(*objects, before=None, errors=None):
    for obj in (each[0] if isinstance(each, list) else each for each in objects):
        written(obj, "kubectl", NOW - 120, "spec")
    found = evidence(*objects, errors=errors, known_good=before or [nightly(), ACCOUNT, BINDING, role("get")])
    return replace(found, history=found.history.including(new_versions(found.history, found.view, OwnWork())))


@pytest.mark.parametrize(
    ("objects", "changed"),
    [
        ([nightly(image="images.test/app:typo"), BINDING, role("get")], "cronjob/report"),
        ([nightly(), BINDING, role("egt")], "role/reader"),
        ([nightly(), role("get")], "rolebinding/reads"),
    ],
)
def test_a_change_that_could_break_it_is_named_and_is_no_alarm_but_bars_resolved(objects, changed):
    found = after(*objects, ACCOUNT)
    alone = pipeline.detect(found, Weights())
    assert (alone.outcome, [gap.what for gap in alone.coverage.gaps]) == ("healthy", [[changed]])
    assert any("cronjob/report" in note and "unproven" in note for note in alone.notes)
    assert changed in alone.coverage.why_unresolved


@pytest.mark.parametrize("edit", [{"env": {"TEAM": "core"}}, {"schedule": "0 4 * * *"}])
def test_an_innocent_edit_casts_no_doubt(edit):
    found = pipeline.detect(after(nightly(**edit), ACCOUNT, BINDING, role("get")), Weights(), CURED)
    assert (found.outcome, found.coverage.gaps) == ("healthy", [])


def test_a_run_that_has_passed_since_proves_the_change():
    edited = nightly(image="images.test/app:next")
    found = after(edited, ACCOUNT, BINDING, role("get"))
    found = replace(found, view=found.view.including(job("report-new", "Complete", NOW + 5, edited[0])))
    assert pipeline.detect(found, Weights(), CURED).coverage.gaps == []


def test_what_its_next_run_lacks_is_a_symptom_and_is_restored_without_a_rerun():
    report = nightly(envFrom=[{"configMapRef": {"name": "rates"}}])
    analysis = pipeline.assess(after(report, ACCOUNT, before=[report, ACCOUNT, configmap("rates", {})]), Weights())
    assert "cannot start its next run" in analysis.detection.symptoms[0].summary
    assert [call.target.name for call in pipeline.next_plan(analysis.causes).calls] == ["rates"]


@pytest.mark.parametrize(
    ("successor", "errors", "outcome"),
    [([], None, "unknown"), ([ingress("renamed", "web")], None, "healthy"), ([], 0, "healthy")],
    ids=["lost", "replaced", "an SLO is met"],
)
def test_a_deleted_route_that_nothing_measures_is_not_health(successor, errors, outcome):
    site = [workload("web"), service("web", (80, 80))]
    found = pipeline.detect(after(*site, *successor, before=[*site, ingress("web", "web")], errors=errors), Weights())
    assert (found.outcome, "ingress/web" in found.coverage.why_unknown) == (outcome, outcome == "unknown")


def test_a_route_that_nothing_measures_is_named():
    site = [workload("web"), service("web", (80, 80)), ingress("web", "web")]
    found = pipeline.detect(evidence(*site), Weights())
    assert (found.outcome, found.coverage.why_unresolved) == ("healthy", "")
    assert "no SLO or check measures the requests through: ingress/web" in found.notes
    assert pipeline.detect(evidence(*site, errors=0), Weights()).coverage.gaps == []


def routed(*paths, host="shop.test", port=80):
    made = ingress("web", "web", port)
    [rule] = made["spec"]["rules"]
    rule |= {"host": host, "http": {"paths": [rule["http"]["paths"][0] | {"path": each} for each in paths]}}
    return made


def hosting(host):
    made = route("web", {"name": "web"})
    made["spec"]["hostnames"] = [host]
    return made


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        (routed("/cart"), routed("/crat"), "unknown"),
        (routed("/cart"), routed("/cart", host="shpo.test"), "unknown"),
        (hosting("shop.test"), hosting("shpo.test"), "unknown"),
        (routed("/cart"), routed("/cart", "/help"), "healthy"),
        (routed("/cart"), routed("/cart", port="http"), "healthy"),
    ],
)
def test_a_route_that_no_longer_takes_a_host_or_path_is_not_health(old, new, outcome):
    site = [workload("web"), service("web", (80, 80, "http"))]
    assert pipeline.detect(after(*site, new, before=[*site, old]), Weights()).outcome == outcome


@pytest.mark.parametrize("now", [[], [service("web", (81, 80))], [service("wbe", (80, 80), app="web")]])
def test_a_service_that_only_other_namespaces_can_call_is_not_lost_unnoticed(now):
    found = pipeline.detect(after(workload("web"), *now, before=[workload("web"), service("web", (80, 80))]), Weights())
    assert (found.outcome, "service/web" in found.coverage.why_unknown) == ("unknown", True)


def test_a_service_that_was_renamed_along_with_its_callers_is_not_missed():
    def site(name):
        caller = workload("front", pod_spec(container(env={"API_URL": f"http://{name}"})))
        return [workload("web"), service(name, (80, 80), app="web"), caller]

    assert pipeline.detect(after(*site("api"), before=site("web")), Weights()).outcome == "healthy"


def reader(**more):
    return workload("web", pod_spec(container(envFrom=[{"configMapRef": {"name": "rates"}}]), **more))


def rates(**data):
    return configmap("rates", {"SOURCE": "bank", "LOG_LEVEL": "info"} | data)


def test_what_the_next_pod_lacks_is_a_symptom_and_is_restored():
    analysis = pipeline.assess(after(reader(), before=[reader(), rates()], errors=0), Weights())
    assert "deployment/web cannot start its next pod" in analysis.detection.symptoms[0].summary
    assert [call.target.name for call in pipeline.next_plan(analysis.causes).calls] == ["rates"]


def test_it_is_named_with_no_history_too():
    analysis = pipeline.assess(evidence(reader(serviceAccountName="reporter"), rates()), Weights())
    assert analysis.causes[0].ref == ref("ServiceAccount", "reporter")


@pytest.mark.parametrize(
    "spec",
    [
        pod_spec(container(envFrom=[{"configMapRef": {"name": "rates", "optional": True}}])),
        pod_spec(volumes=[{"name": "unmounted", "configMap": {"name": "rates"}}]),
    ],
)
def test_what_a_pod_starts_without_is_no_symptom(spec):
    assert pipeline.detect(evidence(workload("web", spec)), Weights()).outcome == "healthy"


@pytest.mark.parametrize(("template", "outcome"), [("data", "healthy"), ("other", "unhealthy")])
def test_a_claim_template_takes_the_place_of_the_volume_of_its_name(template, outcome):
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    spec = pod_spec(container(volumeMounts=[{"name": "data", "mountPath": "/data"}]), volumes=[volume])
    store = workload("store", spec, kind="StatefulSet", volumeClaimTemplates=[{"metadata": {"name": template}}])
    assert pipeline.detect(evidence(store), Weights()).outcome == outcome


@pytest.mark.parametrize(
    ("edit", "started", "doubted"),
    [({"SOURCE": "bnak"}, NOW - 900, True), ({"SOURCE": "bnak"}, NOW - 60, False)]
    + [(edit, NOW - 900, False) for edit in ({"LOG_LEVEL": "debug"}, {"TEAM": "core"})],
)
def test_a_risky_setting_that_no_pod_has_loaded_bars_resolved(edit, started, doubted):
    edited = written(rates(**edit), "kubectl", NOW - 120, ("data", *edit))
    web = workload("web", reader()[0]["spec"]["template"]["spec"], changed=started)
    found = pipeline.detect(after(web, edited, before=[web, rates()], errors=0), Weights())
    assert (found.outcome, "configmap/rates" in found.coverage.why_unresolved) == ("healthy", doubted)


def with_no_record(*objects):
    found = evidence(*objects, errors=0)
    return replace(found, history=History().including(new_versions(History(), found.view, OwnWork())))


def test_so_does_an_edit_of_which_there_is_no_record():
    edited = written(rates(), "kubectl", NOW - 120, ("data", "SOURCE"))
    assert "configmap/rates" in pipeline.detect(with_no_record(reader(), edited), Weights()).coverage.why_unresolved
    assert pipeline.detect(with_no_record(reader(), rates()), Weights()).coverage.gaps == []


@pytest.mark.parametrize(("edited", "doubted"), [(NOW - 120, True), (NOW - 7200, False)])
def test_so_does_a_secret_that_was_edited_lately(edited, doubted):
    web = workload("web", pod_spec(container(envFrom=[{"secretRef": {"name": "login"}}])))
    found = replace(with_no_record(web, resource("Secret", "login")), secret_times={"login": edited})
    assert ("secret/login" in pipeline.detect(found, Weights()).coverage.why_unresolved) is doubted


@pytest.mark.parametrize(("started", "doubted"), [(NOW - 900, True), (NOW - 60, False)])
def test_so_does_a_quota_that_no_pod_has_met(started, doubted):
    quota = resource("ResourceQuota", "pods", created=NOW - 120, spec={"hard": {"pods": "1"}})
    found = pipeline.detect(with_no_record(workload("web", changed=started), quota), Weights())
    assert ("resourcequota/pods" in found.coverage.why_unresolved) is doubted


def test_so_does_a_paused_template():
    paused = workload("web", paused=True)
    paused[0]["spec"]["template"] = workload("web", pod_spec(container(image="app:typo")))[0]["spec"]["template"]
    found = pipeline.detect(after(paused, before=[workload("web")], errors=0), Weights())
    assert "no pod has started with a change to: deployment/web" in found.coverage.why_unresolved


@pytest.mark.parametrize(("claimed", "outcome"), [("data", "unknown"), ("other", "healthy")])
def test_a_deleted_claim_that_a_pod_still_holds_is_not_health(claimed, outcome):
    data, other = claim("data", "fast", "Bound"), claim("other", "fast", "Bound")
    data["metadata"]["deletionTimestamp"] = stamp(NOW - 60)
    db = workload("db", pod_spec(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": claimed}}]))
    assert pipeline.detect(evidence(db, data, other), Weights()).outcome == outcome


def test_a_cronjob_that_never_passed_bars_resolved_unless_a_record_shows_that_nothing_changed():
    idle = cronjob("report")
    cold = pipeline.detect(with_no_record(idle), Weights())
    assert (cold.outcome, "cronjob/report" in cold.coverage.why_unresolved) == ("healthy", True)
    assert pipeline.detect(with_no_record(cronjob("report", "Complete")), Weights()).coverage.gaps == []
    assert pipeline.detect(evidence(idle, known_good=[idle]), Weights()).coverage.gaps == []


def under_way(owner=None, failed=0, age=5):
    made = resource("Job", "report-new", owner=owner, created=NOW - age, spec={}, status={"failed": failed})
    made["spec"]["template"] = {"spec": pod_spec(restartPolicy="Never")}
    return [made, pod("report-new-x", "serving", made, made["spec"]["template"]["spec"], created=NOW - age)]


@pytest.mark.parametrize(("failed", "age", "outcome"), [(0, 5, "healthy"), (2, 5, "unknown"), (2, 600, "healthy")])
def test_a_job_that_has_only_failed_so_far_is_waited_for(failed, age, outcome):
    found = pipeline.detect(evidence(under_way(failed=failed, age=age)), Weights())
    assert (found.outcome, found.passing) == (outcome, outcome == "unknown")


def test_the_first_run_after_a_risky_change_has_to_end_before_it_is_health():
    edited = nightly(image="images.test/app:next")
    found = after(edited, ACCOUNT, BINDING, role("get"))
    found = replace(found, view=found.view.including(under_way(edited[0], age=100)))
    assert pipeline.detect(found, Weights()).outcome == "unknown"


@pytest.mark.parametrize(("edit", "stands"), [({"image": "app:leaky"}, True), ({"env": {"TEAM": "core"}}, False)])
def test_a_restart_does_not_clear_the_change_that_the_pods_failed_with(edit, stands):
    web = ref("Deployment", "web")
    found = after(workload("web", pod_spec(container(**edit))), before=[workload("web")])
    assert outlived_by_a_restart(found, [web]) == []
    failed = found.history.including(seen_failing(found, [slo(1, subject=web)]))
    assert outlived_by_a_restart(replace(found, history=failed), [web]) == ([web] if stands else [])


@pytest.mark.parametrize(
    ("edit", "started", "is_final", "objects"),
    [
        ({"SOURCE": "bnak"}, NOW - 900, True, True),
        ({"SOURCE": "bnak"}, NOW - 60, True, False),
        ({"SOURCE": "bnak"}, NOW - 900, False, False),
        ({"TEAM": "core"}, NOW - 900, True, False),
    ],
    ids=["never loaded", "the pods run it", "it can be undone", "harmless"],
)
def test_pods_are_not_replaced_for_good_by_the_first_to_load_a_risky_edit(edit, started, is_final, objects):
    edited = written(rates(**edit), "kubectl", NOW - 120, ("data", *edit))
    web = workload("web", reader()[0]["spec"]["template"]["spec"], changed=started)
    found = after(web, edited, before=[web, rates()])
    serving = [each["metadata"]["name"] for each in found.view.all("Pod")]
    call = RolloutUndo().on(ref("Deployment", "web"))
    write = Write(verb="patch", target=call.target, endangered=serving if is_final else [])
    change = DryRun(plan=Plan(calls=[call], summary=""), steps=[Step(call=call, writes=[write])])
    assert any("configmap/rates" in why for why in loaded_with_no_way_back(found, change)) is objects
    revert = Step(call=call, writes=[Write(verb="patch", target=ref("ConfigMap", "rates")), write])
    assert not list(loaded_with_no_way_back(found, change.model_copy(update={"steps": [revert]})))
