"""Detection, diagnosis and the choice of plan, on a lending library that shares nothing with the lab's shop."""

import pytest

from pawl.agents.detection import detect
from pawl.domain.objects import WORKLOAD_KINDS
from pawl.domain.signals import Reading, SignalKind, Weights
from tests.support.cases import FAILING, REFUSED, RESTART, assert_named_without_a_repair, causes_in, desk, index, repair
from tests.support.objects import (
    IMAGE,
    LATELY,
    NOW,
    applied,
    autoscaler,
    container,
    event,
    evidence,
    pod_spec,
    ref,
    service,
    slo,
    stamp,
    workload,
)


class TestHealth:
    def test_noisy_logs_are_no_symptom(self):
        found = evidence(desk(), index({7700: "api"}), service("index", (80, "api")), errors=0.001, logs=REFUSED)
        assert (detect(found, Weights()).outcome, detect(found, Weights()).severity) == ("healthy", 0)

    def test_an_slo_without_data_is_not_health(self):
        assert detect(evidence(desk(), readings=[slo(None)]), Weights()).outcome == "unknown"

    def test_a_port_that_is_served_but_not_declared_is_left_alone(self):
        found = evidence(desk(), index({9090: "metrics"}), service("index", (80, 7700)))
        assert detect(found, Weights()).outcome == "healthy"

    def test_a_rollout_that_still_serves_is_no_symptom(self):
        starting = workload(
            "index",
            pod_spec(container(image="old")),
            pod_spec(),
            failing={"main": "ContainerCreating"},
            old_pods=1,
            changed=NOW - 5,
        )
        detection = detect(evidence(starting), Weights())
        assert (detection.outcome, detection.passing) == ("healthy", True)

    def test_a_failure_that_no_analyser_knows_is_named(self):
        found = evidence(workload("index", failing={"main": "CreateContainerConfigError"}))
        assert_named_without_a_repair(found, ref("Deployment", "index"))


class TestTargetPort:
    @pytest.mark.parametrize("errors", [None, 0.9], ids=["no Prometheus", "failing SLO"])
    @pytest.mark.parametrize(
        ("declared", "ports", "right"),
        [
            pytest.param({7700: None}, [(80, 7070)], 7700, id="number"),
            pytest.param({7700: "api"}, [(80, "web")], 7700, id="name"),
            pytest.param({9090: "metrics", 7700: "api"}, [(80, 1)], 7700, id="metrics declared first"),
            pytest.param({7701: "rpc", 7700: "api"}, [(80, 1, "api")], 7700, id="same name"),
            pytest.param({7701: None, 7700: None}, [(80, 1, "a"), (81, 7701, "b")], 7700, id="the other is taken"),
            pytest.param({7701: None, 80: None}, [(80, 1)], 80, id="same number"),
        ],
    )
    def test_the_pods_declare_the_port(self, declared, ports, right, errors):
        found = evidence(desk(), index(declared), service("index", *ports), errors=errors, logs=REFUSED)
        [(action, name, params)] = repair(found)
        assert (action, name, params["target_port"]) == ("k8s.service_port_set", "index", right)
        assert params["port"] == (ports[0][2] if len(ports[0]) > 2 else 80)

    @pytest.mark.parametrize("kind", WORKLOAD_KINDS)
    def test_any_kind_of_workload_may_be_behind(self, kind):
        behind = workload("index", pod_spec(container(ports={7700: None})), kind=kind)
        assert self.target(behind, service("index", (80, 1))) == 7700

    def test_a_sidecar_may_serve_the_port(self):
        proxy = container("proxy", ports={8443: None}, restartPolicy="Always")
        assert self.target(workload("index", pod_spec(initContainers=[proxy])), service("index", (80, 1))) == 8443

    def test_the_manifest_knows_when_the_pods_declare_nothing(self):
        assert self.target(index(), applied(service("index", (80, 1)), service("index", (80, 7700)))) == 7700

    def test_the_manifest_keeps_a_port_by_its_name(self):
        broken = applied(service("index", (80, 1)), service("index", (80, "api")))
        assert self.target(index({7701: None, 7700: "api"}), broken) == "api"

    def test_a_manifest_without_a_target_means_the_same_number(self):
        assert self.target(index(), applied(service("index", (80, 1)), {"spec": {"ports": [{"port": 80}]}})) == 80

    @pytest.mark.parametrize("in_manifest", [1, 2], ids=["the fault", "another wrong port"])
    def test_a_wrong_manifest_is_not_believed(self, in_manifest):
        broken = applied(service("index", (80, 1)), service("index", (80, in_manifest)))
        assert self.target(index({7700: None}), broken) == 7700

    def test_the_snapshot_outranks_the_manifest(self):
        broken = applied(service("index", (80, 1)), service("index", (80, 2)))
        assert self.target(index(), broken, known_good=[service("index", (80, 7700))]) == 7700

    def test_a_probe_knows_when_nothing_else_does(self):
        assert self.target(index(readinessProbe={"httpGet": {"port": 7700}}), service("index", (80, 1))) == 7700

    def test_the_port_of_a_pods_own_dependency_is_not_served(self):
        assert self.target(index({7700: None}, env={"DB_PORT": "5432"}), service("index", (80, 5432))) == 7700

    def test_with_no_port_on_record_the_service_is_named(self):
        found = evidence(desk(), index(), service("index", (80, 1)), errors=0.9, logs=REFUSED)
        assert_named_without_a_repair(found, ref("Service", "index"))

    @staticmethod
    def target(*objects, logs=REFUSED, **more):
        [(action, name, params)] = repair(evidence(desk(), *objects, errors=0.9, logs=logs, **more))
        assert (action, name) == ("k8s.service_port_set", "index")
        return params["target_port"]


class TestScaledToZero:
    @pytest.fixture(params=["Deployment", "StatefulSet"])
    def stopped(self, request):
        return workload("index", kind=request.param, replicas=0)

    @staticmethod
    def count(*objects, logs=REFUSED, **more):
        [(action, name, params)] = repair(evidence(desk(), service("index", (80, 80)), *objects, logs=logs, **more))
        assert (action, name) == ("k8s.scale", "index")
        return params["replicas"]

    def test_with_no_record_it_gets_one_pod(self, stopped):
        assert self.count(stopped) == 1

    @pytest.mark.parametrize(("declared", "right"), [(3, 3), (0, 1)])
    def test_the_manifest_gives_the_count_unless_it_holds_the_fault(self, stopped, declared, right):
        applied(stopped[0], {"spec": {"replicas": declared}})
        assert self.count(stopped) == right

    def test_the_snapshot_outranks_the_manifest(self, stopped):
        applied(stopped[0], {"spec": {"replicas": 3}})
        assert self.count(stopped, known_good=workload("index", kind=stopped[0]["kind"], replicas=5)) == 5

    def test_an_autoscaler_gives_its_minimum(self, stopped):
        assert self.count(stopped, autoscaler("index", 4, 9, stopped[0]["kind"])) == 4

    @pytest.mark.parametrize("wording", ["from 3 to 0", "to 0 from 3"])
    def test_the_event_gives_the_count(self, wording):
        stopped = workload("index", replicas=0)
        assert self.count(stopped, event(stopped[0], "ScalingReplicaSet", f"Scaled down replica set i {wording}")) == 3

    def test_one_that_was_stopped_after_the_onset_stays_so(self, stopped):
        stopping = event(stopped[0], "SuccessfulDelete", "delete Pod index-0") | {"lastTimestamp": stamp(NOW - 5)}
        found = evidence(desk(), service("index", (80, 80)), stopped, stopping, logs=REFUSED, errors=0.9)
        assert_named_without_a_repair(found, ref(stopped[0]["kind"], "index"))

    def test_an_alert_implicates_it(self, stopped):
        alert = Reading(
            key="alert Down",
            kind=SignalKind.ALERT,
            alert="Down",
            subject=ref("Service", "index"),
            value=1,
            summary="Down",
        )
        assert self.count(stopped, logs=None, readings=[alert]) == 1

    def test_a_silent_caller_and_a_failing_slo_implicate_it(self, stopped):
        assert self.count(stopped, logs=None, errors=0.9) == 1

    @pytest.mark.parametrize(
        "host", ["index.library.svc.cluster.local:80", "index.library", "10.96.0.9:80", "index-0.index.library.svc:80"]
    )
    def test_a_caller_may_use_any_of_its_addresses(self, host):
        stopped = workload("index", kind="StatefulSet", replicas=0)
        assert self.count(stopped, logs={"desk": f"could not connect to {host}"}) == 1

    @pytest.mark.parametrize(
        "circumstances",
        [
            pytest.param({}, id="nothing calls it"),
            pytest.param({"errors": 0, "logs": {"desk": "GET http://reports/ failed"}}, id="the SLOs do without it"),
            pytest.param({"logs": {"desk": "GET /reports failed: not logged in"}}, id="a path has its name"),
            pytest.param({"logs": {"desk": "invalid date in overdue reports filter"}}, id="prose has its name"),
        ],
    )
    def test_a_parked_workload_is_healthy(self, circumstances):
        found = evidence(desk(), workload("reports", replicas=0), service("reports", (80, 80)), **circumstances)
        assert detect(found, Weights()).outcome == "healthy"

    def test_a_parked_workload_stays_parked_beside_a_needed_one(self, stopped):
        parked = [*workload("reports", replicas=0), service("reports", (80, 80), address="10.96.0.10")]
        found = evidence(desk(), parked, stopped, service("index", (80, 80)), errors=0.9, logs=REFUSED)
        assert [cause.name for cause in causes_in(found)] == ["index"]

    def test_the_original_of_a_flagger_primary_is_parked(self):
        pair = [*workload("index", replicas=0), *workload("index-primary")]
        found = evidence(desk(), pair, service("index", (80, 80)), logs=REFUSED)
        assert detect(found, Weights()).outcome == "healthy"


@pytest.mark.parametrize("kind", WORKLOAD_KINDS)
class TestBadImage:
    RIGHT = ("k8s.image_set", "index", {"container": "main", "image": IMAGE})

    @staticmethod
    def broken(kind, *history, failing=None, **more):
        failing = failing or {"main": "ImagePullBackOff"}
        return workload("index", *history, kind=kind, failing=failing, changed=LATELY, **more)

    @pytest.mark.parametrize("old_pods", [0, 2], ids=["down", "stuck"])
    @pytest.mark.parametrize("reason", ["ImagePullBackOff", "ErrImageNeverPull", "CrashLoopBackOff"])
    def test_the_last_image_returns(self, kind, old_pods, reason):
        history = [pod_spec(container(image=image)) for image in ("ancient", IMAGE, "typo")]
        broken = self.broken(kind, *history, failing={"main": reason}, old_pods=old_pods)
        assert repair(evidence(broken)) == [self.RIGHT]

    def test_a_later_innocent_change_is_kept(self, kind):
        later = pod_spec(container(image="typo", env={"LOG": "debug"}))
        assert repair(evidence(self.broken(kind, pod_spec(), pod_spec(container(image="typo")), later))) == [self.RIGHT]

    def test_only_the_failing_container_goes_back(self, kind):
        before = pod_spec(container("proxy", "proxy:1"), container())
        after = pod_spec(container("proxy", "proxy:2"), container(image="typo"))
        assert repair(evidence(self.broken(kind, before, after))) == [self.RIGHT]

    def test_an_init_container(self, kind):
        history = [pod_spec(initContainers=[container("migrate", image)]) for image in ("migrate:1", "typo")]
        broken = self.broken(kind, *history, failing={"migrate": "ErrImagePull", "main": "PodInitializing"})
        assert repair(evidence(broken)) == [("k8s.image_set", "index", {"container": "migrate", "image": "migrate:1"})]

    def test_the_snapshot_outranks_an_earlier_typo(self, kind):
        broken = self.broken(kind, *(pod_spec(container(image=image)) for image in (IMAGE, "typo", "typo2")))
        assert repair(evidence(broken, known_good=workload("index", kind=kind))) == [self.RIGHT]

    def test_the_manifest_knows_when_history_is_gone(self, kind):
        broken = self.broken(kind, pod_spec(container(image="typo")))
        applied(broken[0], workload("index")[0])
        assert repair(evidence(broken)) == [self.RIGHT]

    def test_a_manifest_may_hold_the_fault(self, kind):
        broken = self.broken(kind, pod_spec(), pod_spec(container(image="typo")))
        applied(broken[0], broken[0])
        assert repair(evidence(broken)) == [self.RIGHT]

    def test_a_templated_manifest_may_hold_nulls(self, kind):
        broken = self.broken(kind, pod_spec(), pod_spec(container(image="typo")))
        applied(broken[0], workload("index", pod_spec(initContainers=None))[0])
        assert repair(evidence(broken)) == [self.RIGHT]

    def test_with_no_other_image_the_workload_is_named(self, kind):
        assert_named_without_a_repair(evidence(self.broken(kind, pod_spec())), ref(kind, "index"))


class TestLogsThatNameNoService:
    ANONYMOUS = {"desk": "loan failed: <urlopen error [Errno 111] Connection refused>"}

    def test_a_refusal_implicates_the_callers_only_service_without_pods(self):
        found = evidence(desk(), workload("index", replicas=0), service("index", (80, 7700)), logs=self.ANONYMOUS)
        assert repair(found) == [("k8s.scale", "index", {"replicas": 1})]

    def test_or_its_only_service_with_a_port_that_no_pod_declares(self):
        found = evidence(desk(), index({7700: "api"}), service("index", (80, 7070)), logs=self.ANONYMOUS)
        assert repair(found)[0][2]["target_port"] == 7700

    def test_a_refusal_from_some_other_address_implicates_nothing(self):
        logs = {"desk": "export to collector:4317 failed: connection refused"}
        found = evidence(desk(), workload("index", replicas=0), service("index", (80, 7700)), logs=logs)
        assert detect(found, Weights()).outcome == "healthy"

    def test_a_line_that_every_workload_logs_blames_none(self):
        everyone = dict.fromkeys(("desk", "index", "mailer"), "error: telemetry export failed")
        assert causes_in(evidence(desk(), index(), workload("mailer"), errors=0.5, logs=everyone)) == []


def test_a_services_second_port_for_metrics_is_no_fault():
    ports = service("index", (80, "api", "main"), (9102, "prom", "scrape"))
    assert repair(evidence(desk(), index({7700: "api", 9102: "prom"}), ports, errors=0.5, logs=FAILING)) == RESTART
