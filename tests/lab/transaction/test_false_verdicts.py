"""Changes that look like repairs and are none, and repairs that look harmful and are not."""

import pytest

from pawl.drills.lab import wait_until
from pawl.drills.lab.images import SHOP
from tests.support import apps
from tests.support.metering import error_ratio, metered

pytestmark = pytest.mark.proof
USELESS = "k8s.env_set", "deployment/site", "name=UNUSED", "value=1"
REPAIR = "k8s.service_port_set", "service/site", "target_port=7000"


def restarts(lab, namespace, name="site"):
    pods = apps.pods(lab, namespace, name)
    return sum(status["restartCount"] for pod in pods for status in pod["status"].get("containerStatuses", []))


def declare_check(pawl):
    pawl.config["checks"] = [{"name": "home", "namespace": pawl.namespace, "service": "site", "port": 80, "path": "/"}]


def test_a_mended_rollout_that_empties_its_service_is_undone(lab, pawl):
    apps.deploy(
        lab, pawl.namespace, apps.workload(pod={"terminationGracePeriodSeconds": 30}), apps.service(target="web")
    )
    renamed = {"name": "main", "image": apps.MISSING_IMAGE, "ports": [{"name": "http", "containerPort": 7000}]}
    lab.patch("deployment", "site", pawl.namespace, {"spec": {"template": {"spec": {"containers": [renamed]}}}})
    apps.await_waiting(lab, pawl.namespace, "ErrImagePull", "ImagePullBackOff")
    act = pawl.start_act("k8s.image_set", "deployment/site", f"image={SHOP}").until_it_says("regressed")
    assert "service/site" in act.stderr.partition("regressed")[2]


def test_a_service_that_reaches_an_undeclared_port_is_left_alone(lab, pawl):
    command = [*apps.SERVE[:3], "7002"]
    apps.deploy(
        lab,
        pawl.namespace,
        apps.workload(command=["sh", "-c", " ".join(command) + ";"], readinessProbe=None),
        apps.service(),
    )
    apps.set_target_port(lab, pawl.namespace, 7002)
    apps.await_answer(lab, pawl.namespace)
    assert (pawl.run().json["outcome"], apps.target_port(lab, pawl.namespace)) == ("healthy", 7002)


def test_removing_the_probe_of_a_dead_program_is_no_recovery(lab, pawl):
    apps.apply(lab, pawl.namespace, apps.workload(command=["sleep", "3600"]), apps.service())
    wait_until(lambda: [p["status"]["phase"] for p in apps.pods(lab, pawl.namespace)] == ["Running"], "the pod to run")
    act = pawl.start_act("k8s.probe_set", "deployment/site", "probe=readiness", "spec=null").until_it_says("unchanged")
    assert "no symptom can be measured" in act.stderr


@pytest.mark.thorough
def test_a_container_that_exits_now_and_then_is_not_cured_by_a_new_pod(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(command=["timeout", "25", *apps.SERVE]), apps.service())
    wait_until(lambda: restarts(lab, pawl.namespace) >= 2, "two crashes", 180)
    apps.await_answer(lab, pawl.namespace)
    assert pawl.diagnose().json["outcome"] == "unhealthy"
    act = pawl.act(*USELESS)
    assert act.endings[0][0] in ("unchanged", "regressed")
    assert "comes and goes" in act.stderr


@pytest.mark.thorough
def test_a_burst_that_has_ended_is_not_cured_by_what_follows(lab, pawl, broken_site):
    with metered(lab, pawl, window="100s") as prometheus:
        apps.set_target_port(lab, pawl.namespace, 7000)
        prometheus.await_series(f"{error_ratio('8s')} == 0")
        assert pawl.act(*USELESS).endings == [("unchanged", "undone")]


@pytest.mark.parametrize(
    "meddling",
    [
        ["scale", "deployment/caller", "deployment/other", "--replicas=1"],
        pytest.param(["delete", "deployment/caller", "deployment/other", "--wait=false"], marks=pytest.mark.thorough),
        pytest.param(
            ["set", "image", "deployment/caller", "deployment/other", f"main={apps.MISSING_IMAGE}"],
            marks=pytest.mark.thorough,
        ),
    ],
    ids=["scales down", "deletes", "deploys"],
)
def test_a_repair_is_kept_whatever_someone_else_does_to_its_neighbours(lab, pawl, meddling):
    caller = apps.workload("caller", replicas=2, env=[{"name": "URL", "value": "http://site"}])
    apps.deploy(lab, pawl.namespace, caller, apps.workload("other", replicas=2))
    apps.site_with_wrong_port(lab, pawl.namespace)
    pawl.config["timing"]["hold"] = 10
    act = pawl.start_act(*REPAIR).until_it_says("then applied")
    lab.kubectl(*meddling, "-n", pawl.namespace)
    assert act.wait().endings == [("recovered", "committed")]


@pytest.mark.thorough
def test_a_right_repair_is_kept_on_one_request_in_ten_seconds(lab, pawl, broken_site):
    with metered(lab, pawl) as prometheus:
        prometheus.meter.pause = 10
        prometheus.await_series("sum(increase(calls_total[20s])) < 4")
        assert pawl.act(*REPAIR).endings == [("recovered", "committed")]


def test_a_declared_check_finds_a_fault_and_verifies_its_repair_without_prometheus(pawl, broken_site):
    declare_check(pawl)
    assert [symptom["signal"] for symptom in pawl.diagnose().json["symptoms"]] == ["check home"]
    run = pawl.run()
    assert (run.json["outcome"], run.endings) == ("resolved", [("recovered", "committed")])


@pytest.mark.thorough
def test_a_change_kept_on_a_checks_word_is_undone_if_the_next_scrapes_show_harm(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    declare_check(pawl)
    with metered(lab, pawl, scrape=10) as prometheus:
        pawl.config["slos"] = [{"name": "lag", "namespace": pawl.namespace, "query": "max(replica_lag)", "max": 5}]
        prometheus.meter.extra = "replica_lag 0"
        prometheus.await_series("count_over_time(replica_lag[1m]) >= 2")
        act = pawl.start_act(*REPAIR).until_it_says("then applied")
        prometheus.meter.extra = "replica_lag 60"
        act.until_it_says("regressed")
        prometheus.meter.extra = "replica_lag 0"
        assert act.wait().endings == [("regressed", "undone")]
    assert apps.target_port(lab, pawl.namespace) == 7001
