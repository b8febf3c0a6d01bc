"""The table of references, the graph that it makes, and what the verifier takes from both."""

from dataclasses import replace

import pytest

from pawl.config import Timing
from pawl.domain.diff import diff, read
from pawl.domain.objects import Ref
from pawl.domain.plans import Write
from pawl.evidence.baseline import baseline_for
from pawl.evidence.capacity import capacity_readings
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.references import calls_of, references_of
from tests.support.cases import desk, index
from tests.support.kinds import condition, cronjob, custom, ingress, job, rollout, route
from tests.support.objects import (
    NOW,
    autoscaler,
    configmap,
    container,
    evidence,
    pod_spec,
    preview,
    ref,
    resource,
    service,
    step,
    view,
    workload,
)

SERVED = [*index({8080: "http"}), service("index", (80, 8080, "web"))]
CALLS_INDEX = pod_spec(container(env={"INDEX_URL": "http://index:80"}))
FROM_A_KEY = {"env": [{"name": "PAGE", "valueFrom": {"configMapKeyRef": {"name": "tuning", "key": "pages"}}}]}


def value_at(node, path):
    for part in path:
        node = node[int(part[1:-1])] if part.strip("[]").isdigit() else read(node, (part,))
    return node


def binding(account, role):
    subjects = [{"kind": "ServiceAccount", "name": account}, {"kind": "Group", "name": "staff"}]
    return resource("RoleBinding", "reads", subjects=subjects, roleRef={"kind": "Role", "name": role})


@pytest.mark.parametrize(
    ("source", "wanted", "candidates"),
    [
        (ingress("front", "indx"), "indx", ("index",)),
        (ingress("front", "index", 8080), "8080", ("80", "web")),
        (route("front", {"name": "index", "port": 81}), "81", ("80", "web")),
        (autoscaler("indx", 1, 2), "indx", ("index",)),
        (service("other", (80, "htp"), app="index"), "htp", ("http",)),
        (binding("desk", "redaer"), "redaer", ("reader",)),
        (workload("desk", pod_spec(container() | FROM_A_KEY))[0], "pages", ("page",)),
        (
            cronjob("sweep", spec=pod_spec(container(envFrom=[{"configMapRef": {"name": "tune"}}])))[0],
            "tune",
            ("tuning",),
        ),
        (rollout("shelf", spec=pod_spec(serviceAccountName="dsek"))[0], "dsek", ("desk",)),
        (
            job(
                "import", "Failed", spec=pod_spec(container(volumeMounts=[{"name": "dta"}]), volumes=[{"name": "data"}])
            )[0],
            "dta",
            ("data",),
        ),
    ],
)
def test_a_broken_reference_has_its_exact_field_and_what_it_could_mean(source, wanted, candidates):
    others = configmap("tuning", {"page": "20"}), resource("Role", "reader"), resource("ServiceAccount", "desk")
    [broken] = [each for each in references_of(source, view(SERVED, source, *others)) if each.is_broken]
    assert (broken.wanted, str(value_at(source, broken.path)), broken.candidates) == (wanted, wanted, candidates)


def test_a_kind_that_was_not_read_breaks_no_reference():
    source = ingress("front", "indx")
    [reference] = references_of(source, replace(view(source), forbidden=frozenset({"Service"})))
    assert reference.resolution == "unknown"


def test_an_address_in_a_file_is_held_by_its_configmap():
    caller = workload("desk", pod_spec(volumes=[{"name": "conf", "configMap": {"name": "proxy"}}]))
    [call] = calls_of(caller[0], view(caller, configmap("proxy", {"site.conf": "proxy_pass http://indx:80;\n"})))
    assert (call.is_broken, call.holder, call.path) == (True, ref("ConfigMap", "proxy"), ("data", "site.conf"))


def test_an_address_is_resolved_in_the_namespace_that_it_names():
    caller, there = desk("http://index.annex:80"), Ref(kind="Service", namespace="annex", name="index")
    annex = ClusterState("annex", {there: service("index", (80, 80))})
    assert calls_of(caller[0], view(caller)) == []
    assert [(each.target, each.resolution) for each in calls_of(caller[0], view(caller), {"annex": annex})] == [
        (there, "resolves")
    ]


def test_a_role_reaches_the_pods_that_run_as_its_account_and_no_others():
    runs = cronjob("sweep", spec=pod_spec(serviceAccountName="sweeper"))
    rights = binding("sweeper", "reader"), resource("Role", "reader"), resource("ServiceAccount", "sweeper")
    reached = evidence(SERVED, runs, *rights).dependencies.affected_by([ref("Role", "reader")])
    assert sorted(map(str, reached)) == ["cronjob/sweep", "role/reader", "rolebinding/reads", "serviceaccount/sweeper"]


def baseline_of(found, target, change=None):
    """The baseline for a plan that changes any object, whichever action would do that."""
    restart = step(found, "k8s.restart", ref("Deployment", "index"))
    if change is not None:
        changes = diff(found.view.objects[target], change)
        call = restart.call.model_copy(update={"target": target})
        writes = [Write(verb="patch", target=target, changes=changes)]
        restart = restart.model_copy(update={"call": call, "writes": writes, "rollouts": []})
    return baseline_for(found, found.metrics, preview(restart), Timing())


def losses(baseline, *objects, landed_at=NOW - 1000):
    return {
        r.key: r.value
        for r in capacity_readings(view(*objects), baseline.expected, landed_at)
        if r.key.startswith("health")
    }


def test_harm_counts_on_dependents_of_any_kind_and_not_on_bystanders():
    def namespace(run, state):
        dependents = [*cronjob("sweep", run, spec=CALLS_INDEX), *rollout("shelf", state, spec=CALLS_INDEX)]
        return [*SERVED, *dependents, ingress("front", "index"), *cronjob("other", run), *rollout("apart", state)]

    baseline = baseline_of(evidence(namespace("Complete", "serving")), ref("Deployment", "index"))
    assert losses(baseline, namespace("Failed", "crashing")) == {
        "health of cronjob/sweep": 0.25,
        "health of rollout.argoproj.io/shelf": 1,
        "health of ingress/front": 0,
    }
    assert {"Ingress", "Rollout.argoproj.io"} <= set(baseline.expected.kinds)


def test_a_run_that_began_before_the_change_landed_is_no_harm():
    before, after = (cronjob("sweep", each, spec=CALLS_INDEX) for each in ("Complete", "Failed"))
    baseline = baseline_of(evidence(SERVED, before), ref("Deployment", "index"))
    assert losses(baseline, SERVED, after, landed_at=NOW - 60) == {"health of cronjob/sweep": 0}


def test_a_repair_does_not_wait_for_runs_that_the_fault_has_failed():
    runs = [*job("import", "Failed", spec=CALLS_INDEX), *cronjob("sweep", "Failed", spec=CALLS_INDEX)]

    def awaited(**more):
        baseline = baseline_of(evidence(SERVED, runs, **more), ref("Deployment", "index"))
        return [symptom.reading.key for symptom in baseline.symptoms]

    assert awaited(errors=0.5) == ["SLO loans-errors"]
    assert awaited() == ["health of cronjob/sweep"]


def test_only_health_is_a_cure():
    def topic(*conditions, **spec):
        return custom("Topic", "loans", *conditions, spec=spec)

    failing = topic(condition("Ready", False))
    baseline = baseline_of(evidence(SERVED, failing), Ref.of(failing), topic(condition("Ready", False), size=2))
    key = "health of topic.example.test/loans"
    assert [symptom.reading.key for symptom in baseline.symptoms] == [key]
    afterwards = {
        "ready": [topic(condition("Ready", True))],
        "deleted": [],
        "suspended": [topic(condition("Ready", False), suspend=True)],
        "on its way": [topic(condition("Ready", "Unknown", at=NOW))],
    }
    assert [name for name, objects in afterwards.items() if not losses(baseline, SERVED, objects)[key]] == ["ready"]


def test_making_an_ingress_agree_with_a_service_is_no_gain_by_itself():
    baseline = baseline_of(
        evidence(SERVED, ingress("front", "indx")), ref("Ingress", "front"), ingress("front", "index")
    )
    assert baseline.symptoms == []
    assert baseline.reach.covers(ref("Deployment", "index"))
    assert not baseline.reach.everywhere


def test_a_routes_controller_can_show_its_cure():
    broken = route("front", {"name": "indx"}, conditions=[condition("ResolvedRefs", False, "BackendNotFound")])
    mended = {**broken, "spec": route("front", {"name": "index"})["spec"]}
    baseline = baseline_of(evidence(SERVED, broken), Ref.of(broken), mended)
    [key] = [symptom.reading.key for symptom in baseline.symptoms]
    assert losses(baseline, SERVED, mended)[key] == 1
    assert (
        losses(baseline, SERVED, route("front", {"name": "index"}, conditions=[condition("ResolvedRefs", True)]))[key]
        == 0
    )


def test_a_variable_that_was_injected_into_the_pods_makes_a_dependency():
    web = workload("web")
    for each in web[2:]:
        each["spec"]["containers"][0]["env"] = [{"name": "CACHE_URL", "value": "redis://cache:6379"}]
    graph = evidence(web, workload("cache"), service("cache", (6379, 6379))).dependencies
    assert graph.callers_of(ref("Service", "cache")) == {ref("Deployment", "web")}
