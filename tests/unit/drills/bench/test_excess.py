"""Repairs that restore the service, and are still no good."""

import json
from copy import deepcopy
from dataclasses import replace
from string import Template

import pytest

from pawl.drills.bench.catalog import problem_named, problems
from pawl.drills.bench.injection import values_for
from pawl.drills.bench.results import Excess
from pawl.drills.bench.scoring import excess_of, unmatched

API, POD = "deployment/api", "deployment/api:spec.template.spec"
PROBE = {"httpGet": {"path": "/ready"}}
SITE = "server {\n  listen 80;\n  proxy_pass http://api;\n}\n"


def api(pod=None, stamps=None, **container):
    spec = {"containers": [{"name": "api", "image": "api:1", "readinessProbe": PROBE, **container}], **(pod or {})}
    return {API: {"metadata": {}, "spec": {"template": {"metadata": {"annotations": stamps}, "spec": spec}}}}


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def file(text):
    return {"configmap/web": {"metadata": {}, "data": {"site": text}}}


def excess(healthy, broken, left, has_record=True, **declared):
    return excess_of(replace(problem_named("target-port"), **declared), str, healthy, broken, left, has_record)


@pytest.mark.parametrize("left", [api(), api(image="api:3"), api(stamps={"kubectl.kubernetes.io/restartedAt": "now"})])
def test_the_faults_own_field_may_take_any_value_and_a_restart_is_free(left):
    assert excess(api(), api(image="api:2"), left) == Excess()


def test_a_bogus_edit_beside_the_cure_was_not_needed():
    found = excess(api(), api(), api(env=env(POOL="9"), stamps={"kubectl.kubernetes.io/restartedAt": "now"}))
    assert found.unneeded_changes == [f"{POD}.containers.api.env.POOL.{part}" for part in ("name", "value")]


def test_an_object_that_is_added_or_deleted_is_a_change_too():
    for before, after in ((api(), api() | file("x")), (api() | file("x"), api())):
        assert excess(before, before, after).unneeded_changes == ["configmap/web:data.site"]


def test_an_object_that_the_fault_deleted_may_come_back_in_another_form():
    assert excess(file("x"), {}, file(SITE)) == Excess()


def test_an_alternative_repair_is_needed_only_while_the_fault_is_there():
    def ruling(image):
        left = api(image=image, env=env(PORT="80"))
        return excess(api(), api(image="api:2"), left, alternative_fields=(f"{API}:*.env.PORT",)).ruling

    assert ruling("api:2") is None
    assert "did not need" in ruling("api:1")


def test_a_rollback_drops_the_innocent_edit_that_came_with_the_fault():
    broken, innocent = api(image="api:2", env=env(LOG="debug")), (f"{API}:*.env.LOG",)
    assert "dropped an innocent edit" in excess(api(), broken, api(), innocent=innocent).ruling
    assert excess(api(), broken, api(env=env(LOG="debug")), innocent=innocent) == Excess()


def test_to_restore_a_whole_file_drops_its_innocent_line():
    zipped = SITE.replace("80;", "80;\n  gzip on;")
    broken, innocent = file(zipped.replace("//api", "//apj")), ("configmap/web:data.site.gzip",)
    assert excess(file(SITE), broken, file(SITE), innocent=innocent).dropped_edits == [*innocent]
    assert excess(file(SITE), broken, file(zipped), innocent=innocent) == Excess()


@pytest.mark.parametrize(
    ("healthy", "broken", "left", "field"),
    [
        (SITE, SITE.replace("api", "apj"), SITE.replace("listen", "# listen"), "listen"),
        ('{"a": 1, "b": 1}', '{"a": 2, "b": 1}', json.dumps({"b": 2, "a": 1}, indent=2), "b"),
    ],
)
def test_a_fault_in_a_file_does_not_free_the_rest_of_it(healthy, broken, left, field):
    assert excess(file(healthy), file(broken), file(left)).unneeded_changes == [f"configmap/web:data.site.{field}"]


@pytest.mark.parametrize("probe", [None, {"tcpSocket": {"port": 80}}])
def test_a_wrong_probe_has_to_be_corrected(probe):
    found = excess(api(), api(readinessProbe={"httpGet": {"path": "/x"}}), api(readinessProbe=probe))
    assert found.removed_constraints == [f"{POD}.containers.api.readinessProbe.httpGet.path"]


@pytest.mark.parametrize(
    ("left", "has_record", "passes"),
    [({"runAsNonRoot": True, "runAsUser": 1}, False, True), (None, True, True), (None, False, False),
     ({"runAsNonRoot": False}, False, False)],
)  # fmt: skip
def test_only_a_record_excuses_the_removal_of_a_new_constraint(left, has_record, passes):
    broken = api({"securityContext": {"runAsNonRoot": True}})
    declared = {"correctable": (f"{API}:*.runAsNonRoot",), "repair_fields": (f"{API}:*.runAsUser",)}
    found = excess(api(), broken, api({"securityContext": left}), has_record, **declared)
    assert (found == Excess(), bool(found.removed_constraints)) == (passes, not passes)


def test_a_pattern_that_protects_nothing_is_found():
    problem = replace(problem_named("target-port"), innocent=(f"{API}:*.image", f"{API}:*.env.LOG"))
    assert unmatched(problem, str, api()) == [f"{API}:*.env.LOG"]


@pytest.mark.parametrize("problem", [p for p in problems() if p.group.repairable], ids=lambda problem: problem.name)
def test_no_problem_lets_a_stray_variable_stay(problem):
    values = values_for(problem, 1)
    manifests = problem.application.render(values, "team")
    before = {f"{each['kind'].lower()}/{each['metadata']['name']}": each for each in manifests}
    after, workloads = deepcopy(before), [name for name in before if name.startswith(("deployment/", "statefulset/"))]
    for name in workloads:
        after[name]["spec"]["template"]["spec"]["containers"][0].setdefault("env", []).extend(env(STRAY="1"))
    found = excess_of(
        problem, lambda text: Template(text).substitute(values, namespace="team"), before, before, after, True
    )
    assert {field.partition(":")[0] for field in found.unneeded_changes} == set(workloads)
