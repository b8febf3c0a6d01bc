import pytest

from pawl.agents import pipeline
from pawl.agents.incident_scope import IncidentScope
from pawl.config import Config, Timing
from pawl.domain.reports import TransactionResult
from pawl.evidence.baseline import baseline_for
from pawl.orchestrator.merged_changes import (
    after_a_live_repair,
    in_words,
    stage_after,
    time_of_sync,
    unless_untested,
    with_what_remains,
    yet_to_use,
)
from tests.support.kinds import cronjob, job
from tests.support.objects import (
    LONG_AGO,
    NOW,
    configmap,
    container,
    evidence,
    pod_spec,
    preview,
    ref,
    slo,
    step,
    view,
    workload,
    written,
)

RECOVERED = TransactionResult(state="open", verdict="recovered", reason="the symptoms stayed gone for 10 s")


@pytest.mark.parametrize(
    ("failing", "others", "verdict"),
    [(None, [], "recovered"), ("ErrImagePull", [], "improved"), ("ErrImagePull", ["deployment/covers"], "recovered")],
    ids=["nothing remains", "a second fault remains", "it is another incident's"],
)
def test_a_merge_resolves_an_incident_only_if_none_of_its_symptoms_remain(failing, others, verdict):
    covers = workload("covers", failing=failing)
    before, after = evidence(workload("index", failing="ErrImagePull"), covers), evidence(workload("index"), covers)
    change = preview(step(before, "k8s.scale", ref("Deployment", "index"), replicas=3))
    baseline = baseline_for(before, before.metrics, change, Timing())
    assert {str(symptom.reading.subject) for symptom in baseline.symptoms} == {"deployment/index"}
    found, scope = pipeline.detect(after, Config().weights), IncidentScope(after, "deployment/index", others)
    result = with_what_remains(RECOVERED, baseline, found, scope)
    assert (result.verdict, "deployment/covers" in result.reason) == (verdict, verdict == "improved")


def planned(found, action, target, **params):
    change = preview(step(found, action, target, **params))
    return change, baseline_for(found, found.metrics, change, Timing())


@pytest.mark.parametrize(
    ("ending", "began", "waits"),
    [(None, 0, True), ("Failed", -1, True), ("Running", 1, True), ("Failed", 1, False), ("Complete", 1, False)],
    ids=["no run", "a run of the old spec", "one that has not ended", "one that has failed", "one that has passed"],
)
def test_a_cronjob_is_judged_by_a_run_that_began_after_the_sync(ending, began, waits):
    backup, synced_at = cronjob("backup", "Failed"), NOW + 100
    change, baseline = planned(evidence(backup), "k8s.job_rerun", ref("CronJob", "backup"))
    written(backup[0], "kustomize-controller", synced_at, ("spec", "jobTemplate"))
    after = view(backup, job("backup-next", ending, synced_at + began, backup[0])[:1] if ending else [])
    awaited = yet_to_use(after, change, baseline, time_of_sync(after, change, baseline))
    assert in_words(awaited) == ("a new run of cronjob/backup" if waits else "")


AS_A_VARIABLE = pod_spec(container() | {"envFrom": [{"configMapRef": {"name": "settings"}}]})
AS_A_FILE = pod_spec(
    container(volumeMounts=[{"name": "files", "mountPath": "/etc/app"}]),
    volumes=[{"name": "files", "configMap": {"name": "settings"}}],
)


@pytest.mark.parametrize("spec", [AS_A_VARIABLE, AS_A_FILE], ids=["a variable", "a file"])
@pytest.mark.parametrize(
    ("pods", "waits"),
    [
        ({"changed": LONG_AGO}, True),
        ({"changed": NOW, "old_pods": 1}, True),
        ({"changed": NOW}, False),
        ({"changed": NOW, "old_pods": 2, "failing": "CrashLoopBackOff"}, False),
    ],
    ids=["old pods", "half restarted", "new pods", "a new pod that fails"],
)
def test_a_configmap_is_judged_by_pods_that_began_after_the_sync(spec, pods, waits):
    settings, bystander = configmap("settings", {"MODE": "off"}), workload("covers")
    before = evidence(settings, workload("index", spec), bystander, errors=0.5)
    change, baseline = planned(before, "k8s.configmap_flag_set", ref("ConfigMap", "settings"), key="MODE", value="on")
    after = view(settings, workload("index", spec, spec, **pods), bystander)
    awaited = yet_to_use(after, change, baseline, time_of_sync(after, change, baseline))
    assert in_words(awaited) == ("a restart of deployment/index" if waits else "")


@pytest.mark.parametrize(
    ("verdict", "errors", "awaited", "stage"),
    [
        ("unchanged", 0.5, [], "no_gain"),
        ("unchanged", 0.5, [ref("CronJob", "backup")], "not_measured"),
        ("unchanged", 0, [], "not_measured"),
        ("inconclusive", 0.5, [], "not_measured"),
        ("regressed", 0, [ref("CronJob", "backup")], "no_gain"),
        ("improved", 0.5, [ref("CronJob", "backup")], "helped"),
    ],
)
def test_only_harm_or_a_gain_that_could_have_shown_and_did_not_leads_to_a_revert(verdict, errors, awaited, stage):
    found = evidence(workload("index"), readings=[slo(errors)])
    change, baseline = planned(found, "k8s.scale", ref("Deployment", "index"), replicas=3)
    assert yet_to_use(found.view, change, baseline, NOW) == []
    assert stage_after(unless_untested(TransactionResult(state="open", verdict=verdict), baseline, awaited)) == stage


@pytest.mark.parametrize(
    ("verdict", "stage"), [("inconclusive", "not_measured"), ("regressed", "no_gain"), ("unchanged", "helped")]
)
def test_missing_data_after_the_sync_is_no_reason_to_revert_what_was_measured_to_help(verdict, stage):
    synced = TransactionResult(state="open", verdict=verdict)
    assert stage_after(after_a_live_repair(RECOVERED, synced, was_ailing=False)) == stage
