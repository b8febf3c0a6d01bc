"""Slips that no record shows: which end of a reference is at fault, and the one value that could be meant."""

from dataclasses import replace

import pytest

from pawl.actions.drafts import with_risks
from pawl.agents.detection import detect
from pawl.agents.mitigation import next_plan
from pawl.config import Writes
from pawl.domain.diff import apply, read
from pawl.domain.field_paths import parse_path
from pawl.domain.signals import Weights
from pawl.transaction.write_policy import check_policy
from tests.support.cases import (
    REFUSED,
    assert_named_without_a_repair,
    causes_in,
    crashing,
    desk,
    index,
    pod_of,
    refused,
    repair,
    unready,
    unschedulable,
)
from tests.support.kinds import cronjob, ingress
from tests.support.objects import (
    LATELY,
    autoscaler,
    configmap,
    container,
    evidence,
    pod_spec,
    preview,
    ref,
    resource,
    service,
    slo,
    stamp,
    step,
    workload,
)

INDEX = [*index({7700: "api"}), service("index", (80, "api"))]
MAIN = "spec.template.spec.containers[name=main]"
NO_LISTENER = {"Unhealthy": "Readiness probe failed: dial tcp 10.244.0.7:7700: connect: connection refused"}


def mended(found, kind, name, field):
    """A field after the first plan, of the object that has to be the likeliest cause and the plan's only target."""
    causes = causes_in(found)
    [call] = next_plan(causes, (), ()).calls
    assert causes[0].ref == call.target == ref(kind, name)
    draft = preview(*with_risks(found, [step(found, call.action, call.target, **call.params)]))
    check_policy(Writes(), found, draft, by_person=False)
    write = draft.writes[0]
    assert write.risk.level == "guarded" or not field.endswith(("command", "args"))
    after = write.body if write.verb == "create" else apply(found.view.objects[call.target], write.changes)
    return read(after, parse_path(field))


def mounting(folder="/etc/index", **more):
    mounts = {"volumeMounts": [{"name": "conf", "mountPath": folder}]}
    return pod_spec(container(**mounts, **more), volumes=[{"name": "conf", "configMap": {"name": "conf"}}])


def crashed(says, spec, *objects):
    return evidence(crashing(spec), *objects, logs={"index": says})


class TestTheOddEnd:
    def test_a_misnamed_service_gets_its_right_name_too(self):
        objects = desk(), index({7700: "api"}), service("indexx", (80, "api"), app="index")
        found = evidence(*objects, errors=0.9, logs={"desk": "lookup index: no such host"})
        assert mended(found, "Service", "index", "spec.selector") == {"app": "index"}

    def test_a_services_port_gives_way_to_the_one_that_is_called_and_served(self):
        objects = desk("http://index:7700"), index({7700: None}), service("index", (7701, 7700))
        found = evidence(*objects, errors=0.9, logs={"desk": "GET http://index:7700: connection refused"})
        assert mended(found, "Service", "index", "spec.ports[0].port") == 7700

    def test_a_mistyped_target_port_keeps_its_name(self):
        found = evidence(desk(), index({7700: "api"}), service("index", (80, "aip")), errors=0.9, logs=REFUSED)
        assert mended(found, "Service", "index", "spec.ports[0].targetPort") == "api"

    def test_a_host_and_port_in_a_file_are_an_address(self):
        objects = (
            workload("desk", mounting()),
            configmap("conf", {"proxy.cfg": "mode http\nserver a index:81\n"}),
            INDEX,
        )
        found = evidence(*objects, errors=0.9, logs={"desk": "connect to index:81 timed out"})
        assert mended(found, "ConfigMap", "conf", "data.proxy.cfg") == "mode http\nserver a index:80\n"

    def test_a_service_without_a_selector_is_named(self):
        bare = service("index", (80, "api"))
        del bare["spec"]["selector"]
        found = evidence(desk(), index({7700: "api"}), bare, errors=0.9, logs=REFUSED)
        assert_named_without_a_repair(found, ref("Service", "index"))


class TestWithNothingToGoBy:
    @staticmethod
    def lacking(name):
        spec = pod_spec(container(envFrom=[{"configMapRef": {"name": name}}]))
        return unready(spec, says={"Failed": f'configmap "{name}" not found'})

    def test_a_configmap_that_came_under_a_mistyped_name_is_copied_to_the_right_one(self):
        found = evidence(self.lacking("conf"), resource("ConfigMap", "cnof", created=LATELY, data={"a": "1"}))
        assert mended(found, "ConfigMap", "conf", "data") == {"a": "1"}

    @pytest.mark.parametrize("has_a_lookalike", [False, True])
    def test_a_missing_account_is_created_unless_its_name_is_mistyped(self, has_a_lookalike):
        stuck = refused('serviceaccount "indexer" not found', pod_spec(serviceAccountName="indexer"))
        if has_a_lookalike:
            found = evidence(stuck, resource("ServiceAccount", "indexers"))
            assert_named_without_a_repair(found, ref("Deployment", "index"))
        else:
            assert mended(evidence(stuck), "ServiceAccount", "indexer", "metadata.name") == "indexer"

    def test_an_autoscaler_gets_its_namesake(self):
        scaler = autoscaler("index", 1, 3)
        scaler["spec"]["scaleTargetRef"]["name"] = "search"
        found = evidence(INDEX, desk(), scaler)
        assert mended(found, "HorizontalPodAutoscaler", "index", "spec.scaleTargetRef.name") == "index"

    def test_an_ingress_gets_the_only_service_unless_that_has_data(self):
        field, front = "spec.rules[0].http.paths[0].backend.service.name", ingress("front", "web")
        assert mended(evidence(INDEX, front), "Ingress", "front", field) == "index"
        found = evidence(workload("index", kind="StatefulSet"), service("index", (80, 80)), front)
        assert_named_without_a_repair(found, ref("Ingress", "front"))

    def test_a_selector_is_matched_with_the_labels_of_pods_that_declare_no_port(self):
        astray = service("books", (80, 80), app="indx")
        found = evidence(index(), workload("mailer"), astray, ingress("front", "books"))
        assert mended(found, "Service", "books", "spec.selector") == {"app": "index"}

    def test_a_probe_of_a_container_that_declares_no_port_gets_that_of_its_service(self):
        stuck = unready(pod_spec(container(readinessProbe={"tcpSocket": {"port": 7701}})), says=NO_LISTENER)
        found = evidence(stuck, service("index", (80, 7700)))
        assert mended(found, "Deployment", "index", f"{MAIN}.readinessProbe.tcpSocket.port") == 7700

    def test_a_worker_does_not_take_the_place_of_a_server_that_is_gone(self):
        found = evidence(workload("index-worker"), service("index", (80, 80)), ingress("front", "index"))
        assert_named_without_a_repair(found, ref("Service", "index"))

    def test_a_target_port_that_the_pods_refuse_is_a_symptom_though_nothing_calls_it(self):
        found = evidence(index({7700: None}), service("index", (80, 7701)))
        assert detect(found, Weights()).outcome == "healthy"
        found = replace(found, refusing=frozenset([ref("Service", "index")]))
        assert mended(found, "Service", "index", "spec.ports[0].targetPort") == 7700

    def test_a_service_behind_a_route_is_on_the_path_of_its_controllers_requests(self):
        symptom = slo(0.9, subject=ref("Deployment", "proxy"), counts_requests=True)
        objects = workload("proxy"), index({7700: None}), service("index", (80, 80)), ingress("front", "index")
        found = replace(evidence(*objects, readings=[symptom]), refusing=frozenset([ref("Service", "index")]))
        assert mended(found, "Service", "index", "spec.ports[0].targetPort") == 7700

    def test_an_image_that_resembles_none_is_only_named(self):
        stuck = unready(failing={"main": "ErrImagePull"})
        pod_of(stuck)["status"]["containerStatuses"][0]["state"]["waiting"]["message"] = "not found"
        assert_named_without_a_repair(evidence(stuck), ref("Deployment", "index"))
        assert "cannot pull" in causes_in(evidence(stuck))[0].summary

    def test_a_route_to_a_service_with_neither_selector_nor_endpoints_is_not_healthy(self):
        bare = service("index", (80, "api"))
        del bare["spec"]["selector"]
        assert_named_without_a_repair(evidence(bare, ingress("front", "index")), ref("Service", "index"))


class TestListeners:
    PROBED = {"ports": {7700: "api"}, "readinessProbe": {"tcpSocket": {"port": "api"}}}

    @pytest.mark.parametrize(("wrong", "right"), [("listen 7070;", "listen 7700;"), ("bind 127.0.0.1", "bind 0.0.0.0")])
    def test_a_file_has_the_program_listen_where_it_is_called(self, wrong, right):
        objects = unready(mounting(**self.PROBED), says=NO_LISTENER), configmap("conf", {"a.conf": f"# a\n{wrong}\n"})
        found = evidence(*objects, service("index", (80, 7700)))
        assert mended(found, "ConfigMap", "conf", "data.a.conf") == f"# a\n{right}\n"

    def test_a_setting_that_the_service_agrees_with_stays(self):
        stuck = unready(pod_spec(container(env={"PORT": "7070"}, **self.PROBED)), says=NO_LISTENER)
        found = evidence(stuck, service("index", (80, 7070)))
        assert mended(found, "Deployment", "index", MAIN)["env"] == [{"name": "PORT", "value": "7070"}]
        assert mended(found, "Deployment", "index", f"{MAIN}.ports")[0]["containerPort"] == 7070


class TestWhatTheClusterStillHolds:
    NO_FILE = "open /etc/index/index.yaml: no such file or directory"

    @pytest.mark.parametrize(
        ("typed", "says", "is_mended"),
        [
            (["pyhton", "-m", "library", "index"], "pyhton: not found", True),
            (["-m", "python", "library", "index"], "-m: not found", True),
            (["python", "index", "library", "-m"], "cannot open file /index", True),
            (["python", "library", "index"], "can't open file '/library'", True),
            (["python", "-m", "index"], "No module named index", True),
            (["python", "-m", "index"], "No module named yaml", False),
            (["python", "-m", "library", "index"], "No module named index", False),
        ],
    )
    def test_a_command_loses_the_slip_that_its_siblings_show(self, typed, says, is_mended):
        siblings = [workload(e, pod_spec(container(command=["python", "-m", "library", e]))) for e in ("desk", "mail")]
        found = crashed(says, pod_spec(container(command=typed)), *siblings)
        if is_mended:
            assert mended(found, "Deployment", "index", f"{MAIN}.command") == ["python", "-m", "library", "index"]
        else:
            assert repair(found) is None

    def test_options_in_the_place_of_a_program_become_its_arguments(self):
        says = {"Failed": 'exec: "--port": executable file not found in $PATH'}
        found = evidence(unready(pod_spec(container(command=["--port"], args=["80"])), says=says))
        assert mended(found, "Deployment", "index", f"{MAIN}.args") == ["--port", "80"]
        assert mended(found, "Deployment", "index", f"{MAIN}.command") is None

    def test_a_path_among_the_arguments_is_pointed_at_the_mounted_file(self):
        objects = [*crashing(mounting(args=["--conf=/etc/index/mian.conf"])), configmap("conf", {"main.conf": ""})]
        found = evidence(objects, logs={"index": "error: open /etc/index/mian.conf: no such file or directory"})
        assert mended(found, "Deployment", "index", f"{MAIN}.args") == ["--conf=/etc/index/main.conf"]

    def test_a_variable_comes_from_the_unused_configmap_that_has_it(self):
        found = crashed("KeyError: 'SHELF_URL'", pod_spec(container()), configmap("conf", {"SHELF_URL": "x"}))
        assert mended(found, "Deployment", "index", f"{MAIN}.envFrom") == [{"configMapRef": {"name": "conf"}}]

    def test_a_variable_that_nothing_has_is_missing_from_its_source(self):
        spec = pod_spec(container(envFrom=[{"configMapRef": {"name": "conf"}}]))
        found = crashed("KeyError: 'SHELF_URL'", spec, configmap("conf", {"DAYS": "7"}))
        assert_named_without_a_repair(found, ref("ConfigMap", "conf"))

    def test_a_volume_gets_the_unused_configmap_that_has_the_file(self):
        found = crashed(self.NO_FILE, mounting(), configmap("conf", {"a": "b"}), configmap("own", {"index.yaml": ""}))
        assert mended(found, "Deployment", "index", "spec.template.spec.volumes")[0]["configMap"] == {"name": "own"}

    def test_a_volume_that_is_mounted_nowhere_goes_where_the_file_is_sought(self):
        spec = pod_spec(container(), volumes=mounting()["volumes"])
        found = crashed(self.NO_FILE, spec, configmap("conf", {"index.yaml": ""}))
        mounts = mended(found, "Deployment", "index", f"{MAIN}.volumeMounts")
        assert mounts == [{"name": "conf", "mountPath": "/etc/index"}]

    def test_a_secrets_key_becomes_the_one_that_another_workload_reads(self):
        def reading(key):
            return pod_spec(container() | {"env": [{"name": "P", "valueFrom": {"secretKeyRef": login | {"key": key}}}]})

        login, says = {"name": "login"}, {"Failed": "Error: couldn't find key pasword in Secret library/login"}
        stuck = unready(reading("pasword"), says=says, failing={"main": "CreateContainerConfigError"})
        found = evidence(stuck, workload("desk", reading("password")))
        assert mended(found, "Deployment", "index", f"{MAIN}.env[name=P].valueFrom.secretKeyRef.key") == "password"

    @pytest.mark.parametrize("user", ["service", "probe"])
    def test_a_port_keeps_a_name_that_is_in_use(self, user):
        probes = {"readinessProbe": {"tcpSocket": {"port": "api"}}}
        probes |= {"livenessProbe": {"tcpSocket": {"port": "http"}}} if user == "probe" else {}
        others = [service("admin", (80, "http"), app="index")] if user == "service" else []
        stuck = unready(pod_spec(container(ports={7700: "http"}, **probes)))
        found = evidence(stuck, service("index", (80, "api")), *others)
        assert not [plan for cause in causes_in(found) for plan in cause.repairs if "give" in plan.summary]

    def test_a_probes_port_is_declared_where_the_container_is_set_to_listen(self):
        spec = pod_spec(container(env={"PORT": "7700"}, readinessProbe={"tcpSocket": {"port": "api"}}))
        found = evidence(unready(spec), service("index", (80, "api")))
        assert mended(found, "Deployment", "index", f"{MAIN}.ports") == [
            {"containerPort": 7700, "name": "api", "protocol": "TCP"}
        ]

    def test_a_service_that_only_a_file_names_comes_back_for_its_namesake(self):
        proxy = [*workload("desk", mounting()), configmap("conf", {"proxy.cfg": "backend\n  server one index:80\n"})]
        renamed = service("idnex", (80, "api")) | {"spec": INDEX[-1]["spec"]}
        objects = [*index({7700: "api"}), renamed, service("desk", (80, 80))]
        found = evidence(proxy, objects, errors=0.9, logs={"desk": "error: no server is available"})
        assert mended(found, "Service", "index", "spec.ports")[0]["port"] == 80

    def test_a_selector_whose_workload_is_gone_names_that_workload(self):
        found = evidence(desk(), service("index", (80, 80)), errors=0.9, logs=REFUSED)
        assert_named_without_a_repair(found, ref("Deployment", "index"))


class TestTheOnlyValue:
    def test_a_port_goes_into_the_variable_that_others_of_the_same_program_use(self):
        def silent(command):
            sibling = workload("desk", pod_spec(container(ports={81: None}, env={"AT": "81"}, command=command)))
            main = container(ports={7700: None}, readinessProbe={"tcpSocket": {"port": 7700}}, command=["library"])
            return evidence(unready(pod_spec(main), says=NO_LISTENER), sibling)

        assert mended(silent(["library"]), "Deployment", "index", f"{MAIN}.env[name=AT].value") == "7700"
        assert_named_without_a_repair(silent(["other"]), ref("Deployment", "index"))

    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("LISTEN_PORT", "7700"),
            ("SHELVES_FILE", "/etc/index/shelves.json"),
            ("MAILER_URL", "http://mailer:25"),
            ("MAILER_HOST", "mailer"),
            ("DB_ADDR", "db:5432"),
            ("DB_URL", None),
            ("DB_PORT", None),
            ("KEY_FILE", None),
            ("PRINTER_URL", None),
            ("LOAN_DAYS", None),
        ],
    )
    def test_a_missing_variable_is_set_only_if_it_refers_to_one_thing(self, name, value):
        others = [*workload("mailer"), service("mailer", (25, 25)), *workload("db", kind="StatefulSet")]
        others += [service("db", (5432, 5432)), configmap("conf", {"shelves.json": "{}"})]
        found = crashed(f"KeyError: '{name}'", mounting(ports={7700: None}), others)
        if value:
            assert mended(found, "Deployment", "index", f"{MAIN}.env[name={name}].value") == value
        else:
            assert_named_without_a_repair(found, ref("Deployment", "index"))

    def test_so_is_an_empty_one(self):
        found = crashed("ValueError: not a number: ''", pod_spec(container(ports={7700: None}, env={"PORT": ""})))
        assert mended(found, "Deployment", "index", f"{MAIN}.env[name=PORT].value") == "7700"

    @pytest.mark.parametrize(("key", "is_mended"), [("main.conf", True), ("dashboard.json", False)])
    def test_an_unused_configmap_stands_for_a_missing_one_if_it_has_what_is_asked_for(self, key, is_mended):
        objects = unready(mounting(args=["/etc/index/main.conf"]), says={"FailedMount": 'configmap "conf" not found'})
        found = evidence(objects, configmap("settings", {key: ""}))
        if is_mended:
            volume = "spec.template.spec.volumes[name=conf].configMap.name"
            assert mended(found, "Deployment", "index", volume) == "settings"
        else:
            assert_named_without_a_repair(found, ref("ConfigMap", "conf"))

    def test_an_address_gets_the_service_that_has_its_port_and_its_settings_name(self):
        mailer = [*workload("mailer"), service("mailer", (25, 25), address="10.96.0.5")]
        logs = {"desk": "could not connect to mailer:7700: connection refused"}
        objects = [*desk("http://mailer:7700"), *index({7700: None}), service("index", (7700, 7700)), *mailer]
        found = evidence(objects, errors=1, logs=logs)
        assert mended(found, "Deployment", "desk", f"{MAIN}.env[name=INDEX_URL].value") == "http://index:7700"

    def test_a_secret_is_mounted_where_its_mistyped_folder_is_sought(self):
        spec = mounting("/etc/indx") | {"volumes": [{"name": "conf", "secret": {"secretName": "login"}}]}
        found = crashed("error: /etc/index/users: no such file", spec)
        assert mended(found, "Deployment", "index", f"{MAIN}.volumeMounts[0].mountPath") == "/etc/index"

    @pytest.mark.parametrize(
        ("files", "suspects"),
        [
            ({}, {"conf"}),
            ({"main.conf": ""}, {"index", "conf"}),
            ({"main.conf": "/etc/index/types"}, {"index", "conf"}),
        ],
    )
    def test_a_file_that_a_mount_lacks_or_hides_gets_no_repair(self, files, suspects):
        found = crashed("error: /etc/index/types: no such file", mounting(), configmap("conf", files))
        assert repair(found) is None
        assert {cause.name for cause in causes_in(found)} == suspects


class TestOwnWords:
    MISSING = "open /etc/index/index.yaml: no such file or directory"

    def test_a_mistyped_variable_is_renamed_where_it_is_kept(self):
        spec = pod_spec(container(envFrom=[{"configMapRef": {"name": "conf"}}]))
        found = crashed("KeyError: 'SHELF_URL'", spec, configmap("conf", {"SHLEF_URL": "x"}))
        assert mended(found, "ConfigMap", "conf", "data") == {"SHELF_URL": "x"}

    def test_a_mistyped_mount_moves_to_where_the_program_looks(self):
        found = crashed(self.MISSING, mounting("/etc/indx"), configmap("conf", {"index.yaml": "a: 1"}))
        assert mended(found, "Deployment", "index", f"{MAIN}.volumeMounts[0].mountPath") == "/etc/index"

    def test_a_mistyped_file_is_renamed(self):
        found = crashed(self.MISSING, mounting(), configmap("conf", {"indx.yaml": "a: 1"}))
        assert mended(found, "ConfigMap", "conf", "data") == {"index.yaml": "a: 1"}

    @pytest.mark.parametrize(("offer", "is_mended"), [("; did you mean 'workers'?", True), ("", False)])
    def test_a_word_in_a_file_is_respelled_only_if_something_says_how(self, offer, is_mended):
        says = f"/etc/index/a.conf:2: unknown keyword 'wrokers'{offer}"
        found = crashed(says, mounting(), configmap("conf", {"a.conf": "mode x\nwrokers 4\n"}))
        if is_mended:
            assert mended(found, "ConfigMap", "conf", "data.a.conf") == "mode x\nworkers 4\n"
        else:
            assert_named_without_a_repair(found, ref("ConfigMap", "conf"))

    def test_pods_that_call_the_address_of_a_replaced_pod_are_restarted(self):
        servers, headless = index({80: None}), service("index", (80, 80), address="None")
        for pod in (each for each in servers if each["kind"] == "Pod"):
            pod["metadata"]["creationTimestamp"] = stamp(LATELY)
        found = evidence(desk(), servers, headless, errors=0.9, logs={"desk": "connect to 10.244.0.3:80 timed out"})
        assert repair(found) == [("k8s.restart", "desk", {})]


class TestStatements:
    def test_a_request_that_no_node_has_loses_its_unit_where_there_is_no_neighbour(self):
        stuck = unschedulable("1 Insufficient cpu", pod_spec(container(resources={"requests": {"cpu": "500"}})))
        node = resource("Node", "n1", spec={}, status={"allocatable": {"cpu": "8"}})
        assert mended(evidence(stuck, node), "Deployment", "index", f"{MAIN}.resources.requests.cpu") == "500m"

    def test_pod_security_gets_the_fields_that_it_names(self):
        found = evidence(refused('violates PodSecurity "restricted:latest": allowPrivilegeEscalation != false (x)'))
        assert mended(found, "Deployment", "index", f"{MAIN}.securityContext") == {"allowPrivilegeEscalation": False}

    def test_two_paths_that_both_fail_are_not_swapped(self):
        probes = {f"{name}Probe": {"httpGet": {"path": f"/{name}", "port": 80}} for name in ("readiness", "liveness")}
        says = {"Unhealthy": "Readiness probe failed with statuscode: 404. Liveness probe failed with statuscode: 404"}
        found = evidence(unready(pod_spec(container(**probes)), says=says))
        assert_named_without_a_repair(found, ref("Deployment", "index"))

    def test_a_cronjobs_image_is_corrected_like_a_workloads(self):
        runs = cronjob("sweep", "Failed", spec=pod_spec(container(image="images.test/ap:1")))
        waiting = {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off"}}}
        runs[-1]["status"] = {"phase": "Pending", "containerStatuses": [waiting]}
        runs[1]["status"] = {"active": 1}
        field = "spec.jobTemplate.spec.template.spec.containers[name=main].image"
        assert mended(evidence(runs, INDEX), "CronJob", "sweep", field) == container()["image"]


class TestAccess:
    @staticmethod
    def denied(account="indexer", subject="indexer", verbs=("list",), resource_name="pods", wanted="pods"):
        role = resource("Role", "reader", rules=[{"apiGroups": [""], "resources": [resource_name], "verbs": [*verbs]}])
        subjects = [{"kind": "ServiceAccount", "name": subject, "namespace": "library"}]
        binding = resource("RoleBinding", "reader", roleRef={"kind": "Role", "name": "reader"}, subjects=subjects)
        says = f'forbidden: User "system:serviceaccount:library:{account}" cannot list resource "{wanted}"'
        spec = pod_spec(serviceAccountName=account)
        return crashed(
            says, spec, *(resource("ServiceAccount", each) for each in ("default", "indexer")), role, binding
        )

    def test_a_rule_gets_the_verb_or_the_spelling_that_it_lacks(self):
        assert mended(self.denied(verbs=["get"]), "Role", "reader", "rules[0].verbs") == ["get", "list"]
        assert mended(self.denied(resource_name="pod"), "Role", "reader", "rules[0].resources") == ["pods"]

    def test_no_right_to_secrets_is_granted(self):
        assert_named_without_a_repair(
            self.denied(verbs=["get"], resource_name="secrets", wanted="secrets"), ref("Role", "reader")
        )

    def test_a_bindings_mistyped_subject_is_corrected(self):
        assert mended(self.denied(subject="indexr"), "RoleBinding", "reader", "subjects[0].name") == "indexer"

    @staticmethod
    def without(found, *kinds):
        objects = {each: obj for each, obj in found.view.objects.items() if each.kind not in kinds}
        return replace(found, view=replace(found.view, objects=objects))

    def test_a_role_gets_one_right_and_not_all_the_verbs_of_another_rule(self):
        found = self.denied(verbs=["list", "delete"], resource_name="services")
        exactly = {"verbs": ["list"], "apiGroups": [""], "resources": ["pods"]}
        assert mended(found, "Role", "reader", "rules")[1:] == [exactly]
        assert mended(self.without(found, "Role"), "Role", "reader", "rules") == [exactly]

    def test_a_role_that_has_the_right_and_no_binding_is_bound(self):
        [(action, _, params)] = repair(self.without(self.denied(), "RoleBinding"))
        assert (action, params["manifest"]["roleRef"]["name"]) == ("k8s.create", "reader")
        assert [each["name"] for each in params["manifest"]["subjects"]] == ["indexer"]

    def test_an_account_with_neither_role_nor_binding_is_given_nothing(self):
        found = self.without(self.denied(), "Role", "RoleBinding")
        assert_named_without_a_repair(found, ref("ServiceAccount", "indexer"))

    def test_a_binding_for_a_namesake_in_another_namespace_keeps_that_one(self):
        found = self.denied()
        found.view.find("RoleBinding", "reader")["subjects"][0]["namespace"] = "default"
        subjects = mended(found, "RoleBinding", "reader", "subjects")
        assert [each["namespace"] for each in subjects] == ["default", "library"]

    def test_the_default_account_is_given_nothing(self):
        assert_named_without_a_repair(self.denied(account="default"), ref("Deployment", "index"))

    def test_a_database_is_not_restarted_for_a_secret_that_its_clients_have_read(self):
        reads = pod_spec(container(envFrom=[{"secretRef": {"name": "login"}}]))
        found = evidence(
            workload("db", reads, kind="StatefulSet"), errors=0.9, logs={"db": "password authentication failed"}
        )
        assert repair(replace(found, secret_times={"login": LATELY})) is None
