"""The real service opens an incident for a fault of any kind, and none for what only looks like one."""

import pytest

from pawl.drills import shop
from pawl.drills.lab import wait_until
from tests.support import apps
from tests.support.widgets import widgets_in

pytestmark = pytest.mark.thorough

CALLER = """
import os, time
while True:
    failing = os.path.exists("/tmp/failing")
    print("ERROR GET http://ledger/entries: connection refused" if failing else "INFO sent a batch", flush=True)
    time.sleep(0.3)
"""


def named(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def running(command, **container):
    main = {"name": "main", "image": apps.SHOP, "command": ["python", "-c", command], **container}
    return {"containers": [main], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}


def job(name, status):
    return named("batch/v1", "Job", name, backoffLimit=0, template={"spec": running(f"exit({status})")})


def ingress(name, service):
    backend = {"service": {"name": service, "port": {"number": 80}}}
    return named("networking.k8s.io/v1", "Ingress", name, defaultBackend=backend)


def claim(name, storage_class):
    size = {"requests": {"storage": "1Mi"}}
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": storage_class, "resources": size}
    return named("v1", "PersistentVolumeClaim", name, **spec)


@pytest.fixture
def lazy_class(lab, namespace):
    """A storage class that binds a claim only once a pod wants it."""
    settings = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": namespace}}
    apps.apply(lab, namespace, head | settings)
    yield namespace
    lab.kubectl("delete", "storageclass", namespace)


def await_health(service):
    healthy = "SELECT 1 FROM sightings WHERE sighting ->> 'healthy_since' IS NOT NULL"
    service.until(lambda: service.pawl.sql(healthy), "the namespace to be found healthy")


def test_each_kind_of_fault_opens_an_incident_and_no_look_alike_does(lab, pawl, serve, lazy_class):
    def symptoms():
        stories = (service.get(f"incidents/{each['id']}") for each in service.items("incidents"))
        return " ".join(str(story["symptoms"]) for story in stories)

    namespace = pawl.namespace
    with widgets_in(lab) as widgets:
        apps.apply(lab, namespace, job("good-job", 0), named("v1", "Pod", "good-pod", **running("pass")))
        apps.deploy(lab, namespace, apps.workload(), apps.service())
        apps.apply(lab, namespace, ingress("good-ingress", "site"), claim("good-claim", lazy_class))
        widgets.create(namespace, "good-widget", ready=True)
        lab.kubectl("wait", "job/good-job", "--for=condition=Complete", "-n", namespace)
        service = serve(watch=True)
        await_health(service)
        assert service.items("incidents") == []

        # The quiet namespace has only a watch on this kind to wake it.
        widgets.create(namespace, "bad-widget", ready=False)
        service.until(lambda: "bad-widget" in symptoms(), "the custom resource's incident")
        bare = named("v1", "Pod", "bad-pod", **running("", image=apps.MISSING_IMAGE) | {"restartPolicy": "Always"})
        apps.apply(lab, namespace, job("bad-job", 1), bare, ingress("bad-ingress", "gone"), claim("bad-claim", "none"))
        for name in ("bad-job", "bad-pod", "bad-ingress", "bad-claim"):
            service.until(lambda name=name: name in symptoms(), f"an incident for {name}")
        assert "good-" not in symptoms()
    recorded = str(pawl.sql("SELECT * FROM versions"))
    assert [name for name in ("good-ingress", "bad-ingress", "bad-widget") if name not in recorded] == []


def test_calls_that_begin_to_fail_are_found_though_no_object_changes(lab, pawl, serve):
    caller = apps.workload("caller", command=["python", "-c", CALLER], readinessProbe=None)
    apps.deploy(lab, pawl.namespace, caller)
    service = serve(watch=True)
    await_health(service)
    lab.kubectl("exec", "deploy/caller", "-n", pawl.namespace, "--", "python", "-c", "open('/tmp/failing', 'w')")
    [incident] = service.until(lambda: service.items("incidents"), "an incident")
    wait_until(lambda: "failed calls" in str(service.get(f"incidents/{incident['id']}")["symptoms"]), "its symptom")


BILLING = """
import os, time, urllib.request
while True:
    try:
        urllib.request.urlopen(os.environ["LEDGER_URL"], timeout=1)
        print("booked an entry", flush=True)
    except OSError as error:
        print("ERROR GET", os.environ["LEDGER_URL"], "failed:", error, flush=True)
    time.sleep(0.2)
"""


def test_a_fault_that_only_callers_in_another_namespace_show_is_repaired(lab, pawl, serve):
    lab.kubectl("create", "namespace", back := f"{pawl.namespace}-db")
    try:
        apps.deploy(lab, back, apps.workload("ledger"), apps.service("ledger"))
        env = [{"name": "LEDGER_URL", "value": f"http://ledger.{back}:80/"}]
        billing = apps.workload("billing", command=["python", "-c", BILLING], env=env, readinessProbe=None)
        apps.deploy(lab, pawl.namespace, billing)
        assert pawl("run", "-n", pawl.namespace, "-n", back, "--json").json["outcome"] == "healthy"
        service = serve(watch=True, namespaces=[pawl.namespace, back])
        lab.kubectl("delete", "service/ledger", "-n", back)
        incident = service.await_proposal()["incident"]
        service.post(f"proposals/{incident}/approve")
        service.await_outcome(incident, "resolved")
        assert service.get(f"incidents/{incident}")["namespace"] == back
        ended = ["healthy", "resolved"]
        service.until(lambda: sorted(each["outcome"] for each in service.items("incidents")) == ended, "both to end")
    finally:
        shop.remove(lab, back)
