"""In a very large namespace the analysers keep to what is near the trouble, and the report says so."""

import pytest

from pawl.agents import focus
from pawl.agents.detection import detect
from pawl.agents.focus import passed_over
from pawl.domain.signals import Weights
from tests.support.cases import causes_in
from tests.support.objects import configmap, container, evidence, pod_spec, ref, service, slo, workload


@pytest.fixture(autouse=True)
def two_sound_workloads(monkeypatch):
    monkeypatch.setattr(focus, "MOST_SOUND_WORKLOADS", 2)


def link(number, target=8080, env=None, **more):
    """A workload that calls the next, with its Service and its ConfigMap."""
    name, env = f"link{number}", {"NEXT_URL": f"http://link{number + 1}:80", **(env or {})}
    main = container(ports={8080: None}, env=env, envFrom=[{"configMapRef": {"name": name}}])
    return [*workload(name, pod_spec(main), **more), service(name, (80, target)), configmap(name, {"level": "info"})]


def chain(length=7, **instead):
    return [instead.get(f"link{number}") or link(number) for number in range(length)]


def slo_of(name):
    return [slo(0.5, subject=ref("Deployment", name))]


def left_out(found):
    return set(map(str, passed_over(found, found.metric_symptoms)))


def notes_on(found):
    return [note for note in detect(found, Weights()).notes if "nearest" in note]


def test_what_the_trouble_depends_on_comes_before_its_callers():
    found = evidence(*chain(6), readings=slo_of("link2"))
    assert left_out(found) == {
        *(f"{kind}/link{number}" for kind in ("deployment", "configmap") for number in (0, 1, 5)),
        "service/link0",
        "service/link1",
    }
    [note] = notes_on(found)
    assert "the 2 nearest" in note
    assert "the 3 others" in note


def test_nothing_is_passed_over_up_to_the_bound():
    found = evidence(*chain(3), readings=slo_of("link0"))
    assert (left_out(found), notes_on(found)) == (set(), [])


def test_nothing_is_passed_over_for_a_symptom_that_names_no_object():
    found = evidence(*chain(), errors=0.5)
    assert (left_out(found), notes_on(found)) == (set(), [])


def test_a_distant_workload_that_fails_or_logs_a_failure_is_examined():
    failing = link(5, failing={"main": "CrashLoopBackOff"})
    found = evidence(*chain(9, link5=failing), readings=slo_of("link0"), logs={"link8": "error: lookup failed"})
    assert left_out(found)
    assert not left_out(found) & {"deployment/link5", "configmap/link5", "deployment/link8", "configmap/link8"}


def test_a_distant_wrong_port_is_still_the_cause():
    objects = chain(9, link6=link(6, target=8081))
    assert "service/link6" not in left_out(evidence(*objects, readings=slo_of("link0")))
    found = evidence(*objects, readings=slo_of("link0"), logs={"link5": "GET http://link6:80: connection refused"})
    assert left_out(found)
    assert causes_in(found)[0].ref == ref("Service", "link6")


def test_the_credential_of_a_workload_that_is_passed_over_is_still_masked():
    holder = link(6, env={"DB_PASSWORD": "planted-one"})
    found = evidence(*chain(link6=holder), readings=slo_of("link0"), logs={"link0": "error: planted-one is wrong"})
    assert "deployment/link6" in left_out(found)
    said = repr(causes_in(found))
    assert "is wrong" in said
    assert "planted-one" not in said
