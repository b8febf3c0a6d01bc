"""Detection, diagnosis and the choice of plan, on a lending library that shares nothing with the lab's shop."""

import pytest

from pawl.agents.detection import detect
from pawl.agents.mitigation import next_plan
from pawl.domain.signals import Kind, Reading, Weights
from tests.support.cases import FAILING, REFUSED, assert_named_without_a_repair, causes_in, desk, index, repair
from tests.support.objects import (
    IMAGE,
    LATELY,
    NOW,
    applied,
    autoscaler,
    configmap,
    container,
    event,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    slo,
    workload,
    written,
)

KINDS = ("Deployment", "StatefulSet", "DaemonSet")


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

    @pytest.mark.parametrize("kind", KINDS)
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

    def test_the_metrics_port_is_the_wrong_door(self):
        logs = {"desk": "GET http://index/books failed: 404"}
        assert self.target(index({9090: "metrics", 7700: "api"}), service("index", (80, 9090)), logs=logs) == 7700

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

    def test_an_alert_implicates_it(self, stopped):
        alert = Reading(
            key="alert Down", kind=Kind.ALERT, alert="Down", subject=ref("Service", "index"), value=1, summary="Down"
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


@pytest.mark.parametrize("kind", KINDS)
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


def reader(how="file", **more):
    source = {"name": "tuning"}
    ways = {
        "file": {"volumeMounts": [{"name": "tuning", "mountPath": "/etc/tuning"}]},
        "subPath": {"volumeMounts": [{"name": "tuning", "mountPath": "/etc/strict", "subPath": "strict"}]},
        "envFrom": {"envFrom": [{"configMapRef": source}]},
    }
    main = container(ports={80: None}, **more) | ways.get(how, {})
    if how == "env":
        main["env"] = [{"name": "STRICT", "valueFrom": {"configMapKeyRef": {**source, "key": "strict"}}}]
    return pod_spec(main, volumes=[{"name": "tuning", "configMap": source}])


def edited(value, key="strict"):
    """One key of several was patched just before the symptoms began."""
    return written(
        configmap("tuning", {"cache": "true", "page": "20", key: value}), "kubectl-patch", LATELY, ("data", key)
    )


def reapplied(data):
    """The whole manifest was applied again, with the fault in it."""
    broken = written(resource("ConfigMap", "tuning", data=data), "kubectl", LATELY, *(("data", key) for key in data))
    return applied(broken, broken)


def failing_with(tuning, *objects, readers=None, logs=FAILING, **more):
    readers = readers or workload("index", reader())
    return evidence(desk(), readers, service("index", (80, 80)), tuning, *objects, errors=0.9, logs=logs, **more)


def sets(value, key="strict"):
    return [("k8s.configmap_flag_set", "tuning", {"key": key, "value": value})]


class TestConfigValue:
    @pytest.mark.parametrize(
        ("value", "right"),
        [
            ("true", "false"),
            ("False", "True"),
            ("ON", "OFF"),
            ("yes\n", "no\n"),
            ('"enabled"', '"disabled"'),
            ("page: 20\nstrict: true # new\n", "page: 20\nstrict: false # new\n"),
            ('{"page": 20, "strict": true}', '{"page": 20, "strict": false}'),
            ("# debug=true\r\nstrict=on\r\n", "# debug=true\r\nstrict=off\r\n"),
        ],
    )
    def test_a_boolean_gets_its_opposite(self, value, right):
        assert repair(failing_with(edited(value))) == sets(right)

    @pytest.mark.parametrize("how", ["file", "subPath", "env", "envFrom"])
    @pytest.mark.parametrize("kind", KINDS)
    def test_any_reader_counts(self, kind, how):
        assert repair(failing_with(edited("true"), readers=workload("index", reader(how), kind=kind))) == sets("false")

    def test_no_log_is_needed(self):
        assert repair(failing_with(edited("true"), logs=None)) == sets("false")

    @pytest.mark.parametrize("before", ["25", None], ids=["changed", "added"])
    def test_another_value_comes_from_the_manifest(self, before):
        data = {"cache": "true", "page": "20", **({"strict": before} if before else {})}
        assert repair(failing_with(applied(edited("0"), {"data": data}))) == sets(before)

    def test_the_snapshot_knows_when_the_manifest_holds_the_fault(self):
        good = configmap("tuning", {"cache": "true", "strict": "25"})
        assert repair(failing_with(reapplied({"cache": "true", "strict": "0"}), known_good=[good])) == sets("25")

    def test_a_deleted_key_returns(self):
        good = configmap("tuning", {"cache": "true", "strict": "25"})
        assert repair(failing_with(configmap("tuning", {"cache": "true"}), known_good=[good])) == sets("25")

    def test_the_logs_pick_among_keys_that_were_applied_together(self):
        broken = reapplied({"cache": "true", "strict-isbn": "true"})
        logs = FAILING | {"index": "error: rejected because strictIsbn is set"}
        assert repair(failing_with(broken, logs=logs)) == sets("false", "strict-isbn")

    def test_the_logs_pick_among_the_settings_of_a_file(self):
        broken, logs = edited("cache: true\nstrict_isbn: true\n", "app.yaml"), {"index": "error: strict_isbn is set"}
        assert repair(failing_with(broken, logs=logs)) == sets("cache: true\nstrict_isbn: false\n", "app.yaml")

    def test_with_no_other_value_the_configmap_is_named(self):
        assert_named_without_a_repair(failing_with(edited("0")), ref("ConfigMap", "tuning"))

    def test_flags_that_nobody_touched_are_left_alone(self):
        assert repair(failing_with(configmap("tuning", {"strict": "true"}))) is None

    def test_a_configmap_that_nobody_reads_is_left_alone(self):
        assert repair(failing_with(edited("true"), readers=index({80: None}))) is None

    def test_a_credential_is_not_quoted(self):
        broken = applied(edited("planted-new", "db-password"), {"data": {"db-password": "planted-old"}})
        told = [cause.model_dump(exclude={"repairs"}) for cause in causes_in(failing_with(broken))]
        assert "db-password" in str(told)
        assert "planted" not in str(told)


NEW_IMAGE, NEW_VARIABLE = {"image": "images.test/app:2"}, {"env": {"LOG": "debug"}}


@pytest.mark.parametrize(
    ("where", "change"),
    [("a neighbour", NEW_IMAGE), ("a neighbour", NEW_VARIABLE), ("the reader", NEW_VARIABLE)],
    ids=["a neighbour's image", "a neighbour's variable", "the reader's variable"],
)
class TestConfigValueBesideAnInnocentRollout:
    @pytest.fixture
    def beside(self, where, change):
        if where == "the reader":
            rolled = workload("index", reader(), reader(**change), changed=LATELY + 20)
            return lambda tuning: failing_with(tuning, readers=rolled)
        rolled = workload("covers", pod_spec(), pod_spec(container(**change)), changed=LATELY + 20)
        return lambda tuning: failing_with(tuning, rolled)

    def test_a_patched_flag(self, beside):
        assert repair(beside(edited("true"))) == sets("false")

    def test_a_flag_that_was_applied_among_other_keys(self, beside):
        assert repair(beside(reapplied({"page": "20", "strict": "true"}))) == sets("false")

    def test_a_value_with_no_record(self, beside):
        assert_named_without_a_repair(beside(edited("0")), ref("ConfigMap", "tuning"))


def test_a_rollout_that_fails_requests_is_taken_back_when_no_flag_changed():
    rolled = workload("index", reader(), reader(image="images.test/app:2"), changed=LATELY)
    found = failing_with(configmap("tuning", {"strict": "true"}), readers=rolled)
    assert repair(found) == [("k8s.image_set", "index", {"container": "main", "image": IMAGE})]


class TestConfigValueBesideANewImageOfItsReader:
    """Either change could be at fault, so only a clear record puts the flag first."""

    @staticmethod
    def beside(tuning):
        return failing_with(tuning, readers=workload("index", reader(), reader(**NEW_IMAGE), changed=LATELY + 20))

    def test_a_patched_flag_comes_first(self):
        assert repair(self.beside(edited("true"))) == sets("false")

    def test_a_flag_that_was_applied_among_other_keys_gets_its_turn(self):
        causes = causes_in(self.beside(reapplied({"page": "20", "strict": "true"})))
        rollbacks = {plan.digest for cause in causes if cause.kind == "Deployment" for plan in cause.repairs}
        assert [call.params for call in next_plan(causes, rollbacks, ()).calls] == [{"key": "strict", "value": "false"}]

    def test_a_value_with_no_record_is_named_first(self):
        assert causes_in(self.beside(edited("0")))[0].ref == ref("ConfigMap", "tuning")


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
    assert repair(evidence(desk(), index({7700: "api", 9102: "prom"}), ports, errors=0.5, logs=FAILING)) is None


def test_a_recorded_change_after_the_symptoms_began_outranks_a_guess_at_an_older_edit():
    tuning = configmap("tuning", {"cache": "true", "covers": "true", "strict": "0"})
    applied(tuning, {"data": {"cache": "true", "covers": "true", "strict": "25"}})
    written(tuning, "kubectl", LATELY, ("data", "cache"), ("data", "covers"))
    written(tuning, "kubectl-patch", NOW - 1, ("data", "strict"))
    assert repair(failing_with(tuning)) == sets("25")


def test_a_flag_applied_while_an_earlier_fault_still_showed_gets_its_turn():
    tuning = applied(configmap("tuning", data := {"page": "20", "strict": "true"}), {"data": data})
    written(tuning, "kubectl-client-side-apply", NOW - 1, ("data", "page"), ("data", "strict"))
    assert repair(failing_with(tuning)) == sets("false")
