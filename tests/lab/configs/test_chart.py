"""The chart, installed by real Helm, with Pawl at work inside the cluster under the rights that it grants."""

import secrets
import shutil
from contextlib import ExitStack

import pytest

from pawl.domain.objects import BUILT_IN_GROUPS
from pawl.drills import shop
from pawl.drills.lab import wait_until
from tests.support import apps, chart, chart_images
from tests.support.chart import PATIENCE, Release
from tests.support.service import alert

pytestmark = pytest.mark.thorough

# Tests share the lab, and its one node.
SERVICE = {"watcher": {"interval": 5}, "storm": {"nodes": False}}


@pytest.fixture(scope="module")
def images(lab, tmp_path_factory):
    if lab.provider != "native":
        pytest.skip("the images are assembled from the native node's own kind of Linux")
    with (
        chart_images.on_the_node(lab, chart_images.pawl_image, tmp_path_factory.mktemp("pawl")) as pawl,
        chart_images.on_the_node(lab, chart_images.postgres_image, tmp_path_factory.mktemp("postgres")) as postgres,
    ):
        yield pawl, postgres


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_namespace(lab, cleanup):
    def create():
        name = f"t-{secrets.token_hex(4)}"
        lab.kubectl("create", "namespace", name)
        cleanup.callback(shop.remove, lab, name)
        return name

    return create


@pytest.fixture
def new_release(lab, images, cleanup, new_namespace):
    """Not installed yet. Its namespace admits only pods that meet the `restricted` level."""

    def prepare(**bundled):
        repository, _, tag = images[0].partition(":")
        values = {
            "image": {"repository": repository, "tag": tag},
            "database": {"bundled": {"image": images[1], **bundled}},
            "verbose": True,
        }
        release = Release(lab, new_namespace(), values)
        lab.kubectl("label", "namespace", release.namespace, "pod-security.kubernetes.io/enforce=restricted")
        cleanup.callback(release.uninstall)
        return release

    return prepare


@pytest.fixture
def storage_class(lab, cleanup):
    """One local volume, owned by root like a new disk."""
    name = f"t-{secrets.token_hex(4)}"
    directory = chart_images.node_root(lab) / "mnt" / name
    directory.mkdir()
    cleanup.callback(shutil.rmtree, directory)
    anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    spec = {
        "storageClassName": name,
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": f"/mnt/{name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
    }
    apps.apply(
        lab, "default", {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
    )
    cleanup.callback(lab.kubectl, "delete", "persistentvolume", name, "--wait=false")
    return name


def await_one(find, what):
    found = []
    wait_until(lambda: found.extend(find()) or found, what, PATIENCE, 1)
    [only] = found
    return only


def await_refusal(api, namespace, reason):
    """The incident, once it has been handed to a person for this reason."""
    path = f"incidents?namespace={namespace}&outcome=escalated"
    return await_one(lambda: [each for each in api(path).json()["items"] if reason in each["reason"]], repr(reason))


def approve(api):
    proposal = await_one(lambda: api("proposals?state=pending").json()["items"], "a proposal")
    assert api(f"proposals/{proposal['id']}/approve", "POST").ok
    return proposal["incident"]


def await_repair(api, incident):
    await_one(lambda: api("incidents?outcome=resolved").json()["items"], "the repair")
    attempts = api(f"incidents/{incident}").json()["attempts"]
    assert [(attempt["verdict"], attempt["state"]) for attempt in attempts] == [("recovered", "committed")]


def audited(lab, release):
    """The lab audits writes only. Dry runs are among them."""
    events = [event for event in lab.audit_log(release.user) if event["user"]["username"] == release.user]
    return {
        (e["objectRef"]["namespace"], e["verb"], e["objectRef"]["resource"], e["responseStatus"]["code"])
        for e in events
        if e["objectRef"]["resource"] != "selfsubjectaccessreviews"
    }


def assert_no_request_was_refused(release):
    log = release.log()
    assert [line for line in log if "Pawl may not" in line["message"]] == []  # As it says of a refused watch.
    asked = [line for line in log if line["logger"] == "pawl.cluster"]
    assert any(request["path"].endswith("/pods") for request in asked)
    # Other tests install custom kinds, which these releases are not given.
    built_in = [r for r in asked if not r["path"].startswith("/apis/") or r["path"].split("/")[2] in BUILT_IN_GROUPS]
    assert [request for request in built_in if request["status"] in (401, 403) or "secrets" in request["path"]] == []


def test_it_only_explains_until_it_is_given_a_namespace_and_then_repairs_that_alone(
    lab, storage_class, new_release, new_namespace
):
    allowed, other = new_namespace(), new_namespace()
    for namespace in (allowed, other):
        apps.site_with_wrong_port(lab, namespace)
    # A Prometheus that scrapes nothing has no fresh data, and Pawl would rightly keep no change.
    lab.kubectl("annotate", "pods", "--all", "-n", allowed, "prometheus.io/scrape=true", "prometheus.io/port=7000")
    release = new_release(persistence={"storageClass": storage_class})
    config = {
        "prometheus": {"service": "monitoring/prometheus:9090"},
        "timing": {"hold": 5},
        "service": {**SERVICE, "namespaces": [allowed, other]},
    }

    assert "It is read-only" in release.apply(
        config=config, read={"services": [f"{n}/site:80" for n in (allowed, other)]}
    )
    tokens, password = release.secret("pawl-tokens"), release.secret("pawl-postgresql")
    with release.api(tokens["admin"]) as api:
        incident = await_refusal(api, allowed, "writes.enabled is off")
        assert (incident["causes"][0]["kind"], incident["causes"][0]["name"]) == ("Service", "site")
        stranger = await_refusal(api, other, "writes.enabled is off")
        assert api("proposals").json()["items"] == []
        assert api("alerts", "POST", tokens["sender"], json={"alerts": [alert(allowed, "Watchdog")]}).json()["new"] == 1
        [monitor] = chart.of_kind(chart.render(serviceMonitor={"enabled": True}), "ServiceMonitor")
        [endpoint] = monitor["spec"]["endpoints"]
        credentials = endpoint["authorization"]["credentials"]
        bearer = release.secret(credentials["name"])[credentials["key"]]
        assert "pawl_ledger_up 1.0" in api(endpoint["path"], token=bearer).text
        assert api("stop", "POST", bearer).status_code == 403
        assert "<form" in api("/console/", token="").text
    assert audited(lab, release) == set()
    assert not release.can("patch", "services", allowed)
    assert_no_request_was_refused(release)
    [first] = release.pods()
    assert [status["restartCount"] for status in first["status"]["containerStatuses"]] == [0]

    release.kubectl("delete", "pod", "pawl-postgresql-0")
    assert f"It may repair: {allowed}." in release.apply(write={"namespaces": [allowed]})
    assert release.pods()[0]["metadata"]["uid"] != first["metadata"]["uid"]
    assert (release.secret("pawl-tokens"), release.secret("pawl-postgresql")) == (tokens, password)
    with release.api(tokens["admin"]) as api:
        for each in (incident, stranger):
            assert api(f"incidents/{each['id']}/look", "POST").ok
        await_refusal(api, other, "not in writes.namespaces")
        assert approve(api) == incident["id"]
        await_repair(api, incident["id"])
    assert (apps.site_answers(lab, allowed), apps.target_port(lab, other)) == (1, 7001)
    leases = {
        (place, verb, "leases", code)
        for place in (allowed, release.namespace)
        for verb, code in [("create", 201), ("delete", 200)]
    }
    assert audited(lab, release) == {(allowed, "patch", "services", 200), *leases}
    assert_no_request_was_refused(release)
    assert release.pawl("show", incident["id"])["outcome"] == "resolved"
    checks = {check["name"]: check["status"] for check in release.pawl("doctor")["checks"]}
    assert checks["rights to repair"] == "ok"
    checks.pop("rights to read custom resources", None)
    lacking = {name: status for name, status in checks.items() if name.startswith("rights") and status != "ok"}
    assert lacking == {f"rights to {purpose}": "off" for purpose in ("create objects", "rerun Jobs", "repair RBAC")}

    assert release.can("patch", "deployments", allowed)
    denied = [
        *((verb, "secrets", place) for verb in ("get", "list") for place in (allowed, release.namespace)),
        *(("patch", kind, place) for kind in ("deployments", "services") for place in (other, release.namespace)),
        ("create", "secrets", allowed),
        ("create", "jobs", allowed),
        ("create", "pods --subresource=exec", allowed),
        ("delete", "pods", allowed),
        ("patch", "nodes", allowed),
        ("patch", "persistentvolumes", allowed),
    ]
    assert [question for question in denied if release.can(*question)] == []

    release.uninstall()
    assert release.kubectl(
        "get", "events", "--field-selector=involvedObject.name=pawl-stop,reason=Completed", "-o", "name"
    )
    left = lab.kubectl("get", "clusterroles,clusterrolebindings,roles,rolebindings", "--all-namespaces", "-o", "name")
    assert f"pawl:{release.namespace}:" not in left
    assert release.secret("pawl-postgresql") == password


def test_two_replicas_share_an_external_database_and_a_deleted_pod_undoes_its_change(lab, new_release, new_namespace):
    # Another release's server stands in for a managed one: Pawl is no superuser there.
    server = new_release(persistence={"enabled": False}, networkPolicy=False)
    server.apply(replicas=0)
    setup = ["CREATE ROLE tenant LOGIN PASSWORD 'p@ss/word'", "GRANT CREATE ON DATABASE pawl TO tenant"]
    server.kubectl("exec", "pawl-postgresql-0", "--", "psql", *(f"--command={each}" for each in setup))
    admit = 'echo "host pawl tenant all scram-sha-256" >> "$PGDATA/pg_hba.conf" && pg_ctl reload'
    server.kubectl("exec", "pawl-postgresql-0", "--", "sh", "-c", admit)

    release, stuck, miswired = new_release(), new_namespace(), new_namespace()
    url = f"postgresql://tenant:p%40ss%2Fword@pawl-postgresql.{server.namespace}/pawl"
    release.kubectl("create", "secret", "generic", "ledger", f"--from-literal=url={url}")
    tokens = {role: secrets.token_hex(16) for role in ("admin", "sender", "viewer")}
    release.kubectl("create", "secret", "generic", "ours", *(f"--from-literal={k}={v}" for k, v in tokens.items()))
    apps.deploy(lab, stuck, apps.workload(kind="StatefulSet"), apps.service())
    apps.break_image(lab, stuck, "statefulset/site")
    apps.deploy(lab, miswired, apps.workload(), apps.service())
    config = {"lock_scope": "namespace", "timing": {"hold": 5}, "service": SERVICE}
    release.apply(
        replicas=2,
        database={"external": {"existingSecret": "ledger"}},
        tokens={"existingSecret": "ours"},
        read={"namespaces": [stuck, miswired], "services": [f"{stuck}/site:80", f"{miswired}/site:80"]},
        write={"namespaces": [stuck, miswired]},
        config=config,
    )
    assert release.pods("database") == []
    assert lab.get("poddisruptionbudget", "pawl", release.namespace)["status"]["expectedPods"] == 2
    assert (release.can("list", "pods", stuck), release.can("list", "pods", server.namespace)) == (True, False)

    with release.api(tokens["admin"]) as api:
        await_repair(api, approve(api))
    assert {(stuck, "patch", "statefulsets", 200), (stuck, "create", "pods", 201)} <= audited(lab, release)
    assert_no_request_was_refused(release)

    # With this hold, the change is still unjudged when its pod is told to end. No replica is left to take over.
    release.apply(config={**config, "timing": {"hold": 500}})
    apps.set_target_port(lab, miswired, 7001)
    with release.api(tokens["admin"]) as api:
        approve(api)
    wait_until(lambda: apps.target_port(lab, miswired) == 7000, "the change to be made", PATIENCE)
    release.apply(replicas=0)
    assert apps.target_port(lab, miswired) == 7001
    assert lab.get("leases", namespace=miswired)["items"] == []
    assert [write for write in audited(lab, release) if write[-1] == 403] == []
