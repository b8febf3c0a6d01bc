"""Faults that running pods do not show. None of them may end as `healthy` or `resolved`."""

import pytest

from pawl.drills import shop
from pawl.drills.lab import wait_until
from tests.support import apps
from tests.support.proxy import before_the_api, refusal

pytestmark = pytest.mark.thorough


@pytest.fixture
def known_good_site(lab, pawl):
    sources = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}]
    login = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"WORD": "one"}}
    settings = apps.configmap("settings", MODE="slow")
    apps.deploy(lab, pawl.namespace, settings, login, apps.workload(envFrom=sources), apps.service())
    assert pawl.run().json["outcome"] == "healthy"


def test_what_only_the_next_pod_would_miss_is_restored(lab, pawl, known_good_site):
    lab.kubectl("delete", "configmap/settings", "-n", pawl.namespace)
    run = pawl.run()
    assert (run.json["outcome"], run.endings) == ("resolved", [("recovered", "committed")])
    assert lab.get("configmap", "settings", pawl.namespace)["data"] == {"MODE": "slow"}


def test_a_repair_beside_a_setting_that_no_pod_has_loaded_is_only_an_improvement(lab, pawl, known_good_site):
    apps.set_target_port(lab, pawl.namespace, 7001)
    wait_until(lambda: pawl.diagnose().json["symptoms"], "the wrong port to show")
    lab.patch("configmap", "settings", pawl.namespace, {"data": {"MODE": "solw"}})
    run = pawl.run()
    assert (run.json["outcome"], run.endings) == ("improved", [("recovered", "committed")])
    assert "no pod has started with a change to: configmap/settings" in run.json["reason"]


def test_a_lost_secret_is_found_after_a_repair(lab, pawl, known_good_site):
    apps.set_target_port(lab, pawl.namespace, 7001)
    lab.kubectl("delete", "secret/login", "-n", pawl.namespace)
    report = pawl.run().json
    assert (report["outcome"], "secret/login" in report["symptoms"][0]["summary"]) == ("improved", True)
    assert apps.target_port(lab, pawl.namespace) == 7000


def test_a_service_whose_callers_are_unknown_is_not_lost_unnoticed(lab, pawl, known_good_site):
    lab.kubectl("delete", "service/site", "-n", pawl.namespace)
    report = pawl.run().json
    assert (report["outcome"], "service/site" in report["reason"]) == ("unknown", True)


@pytest.fixture
def back(lab, namespace):
    lab.kubectl("create", "namespace", name := f"{namespace}-db")
    yield name
    shop.remove(lab, name)


def test_an_error_in_another_namespace_costs_only_that_part_of_the_answer(lab, pawl, back):
    front, url = pawl.namespace, f"http://site.{back}.svc:80"
    apps.apply(lab, back, apps.workload(image=apps.MISSING_IMAGE), apps.service())
    calling = ["python", "-c", "import os, urllib.request; urllib.request.urlopen(os.environ['DB_URL'], timeout=1)"]
    apps.apply(lab, front, apps.workload(command=calling, env=[{"name": "DB_URL", "value": url}]))
    apps.await_waiting(lab, front, "CrashLoopBackOff")
    assert pawl.run().json["causes"][0]["namespace"] == back

    with before_the_api(lab, pawl) as proxy:
        for asked, unread in ((front, back), (back, front)):
            proxy.interfere = lambda request, at=unread: refusal(500) if f"/{at}/pods" in request.path else None
            report = pawl("run", "-n", asked, "--dry-run", "--json").json
            gaps = [gap for gap in report["coverage"]["gaps"] if "could not be read" in gap["why"]]
            assert (report["outcome"], unread in gaps[0]["what"][0]) == ("unhealthy", True)
