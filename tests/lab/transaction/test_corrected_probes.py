"""Wrong probes on real programs that are well. A correction is kept, and a probe that cannot fail shows no gain."""

import json

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps, servers
from tests.support.servers import every_second

pytestmark = pytest.mark.thorough

NEEDS_A_HEADER = """
  location = / { return 200; }
  location = /ready { if ($http_x_probe = "") { return 403; } return 200; }
  location = /unwell { return 503; }
"""


def getting(path, **more):
    return every_second(httpGet={"path": path, "port": 7000, **more})


def running(*command):
    return every_second(exec={"command": command})


def deploy_until_the_probe_fails(lab, namespace, *objects):
    apps.apply(lab, namespace, *objects)
    wait_until(lambda: "Readiness probe" in lab.kubectl("get", "events", "-n", namespace), "the probe to fail", 90)
    print(lab.kubectl("get", "events", "-n", namespace))


def setting(probe):
    return "k8s.probe_set", "deployment/site", "probe=readiness", f"spec={json.dumps(probe)}"


def proposed(pawl, probe):
    """What Pawl says of the probe before it asks for approval."""
    action, target, *settings = setting(probe)
    pairs = [word for each in settings for word in ("--set", each)]
    done = pawl("act", action, target, "-n", pawl.namespace, *pairs, "--dry-run", "--json")
    return " ".join(done.json["change"]["warnings"])


def test_nginx_gets_the_header_that_its_probe_needs(lab, pawl):
    site = servers.nginx(lab, "site", NEEDS_A_HEADER, readinessProbe=getting("/ready"))
    deploy_until_the_probe_fails(lab, pawl.namespace, *site)
    assert "cannot tell that the new probe asks the program" in proposed(pawl, running("true"))
    corrected = getting("/ready", httpHeaders=[{"name": "X-Probe", "value": "yes"}])
    assert pawl.act(*setting(corrected)).endings == [("recovered", "committed")]


def test_another_path_hides_a_503_even_when_its_events_have_gone(lab, pawl):
    site = servers.nginx(lab, "site", NEEDS_A_HEADER, readinessProbe=getting("/unwell") | {"periodSeconds": 600})
    deploy_until_the_probe_fails(lab, pawl.namespace, *site)
    lab.kubectl("delete", "events", "--all", "-n", pawl.namespace)
    said = proposed(pawl, getting("/") | {"periodSeconds": 600})
    assert "it is no gain if the pods of deployment/site turn ready" in said
    assert "so it will be undone" in said


@pytest.mark.parametrize(
    ("server", "container", "wrong", "always_true", "right"),
    [
        (
            "redis",
            {"command": ["redis-server", "--port", "7000", "--save", ""]},
            running("redis-cli", "ping"),
            running("redis-cli", "--version", "7000", "ping"),
            running("redis-cli", "-p", "7000", "ping"),
        ),
        (
            "postgres",
            {
                "command": None,
                "args": ["-p", "7000"],
                "env": [{"name": "PGDATA", "value": "/tmp/data"}, {"name": "POSTGRES_PASSWORD", "value": "unused"}],
            },
            running("healthcheck"),
            running("sh", "-c", "pg_isready -p 7000 || true"),
            running("pg_isready", "-h", "127.0.0.1", "-p", "7000"),
        ),
    ],
    ids=["redis", "postgres"],
)
def test_a_data_store_gets_the_command_that_reaches_it(lab, pawl, server, container, wrong, always_true, right):
    store = apps.workload(image=servers.image_of(lab, server), readinessProbe=wrong, **container)
    deploy_until_the_probe_fails(lab, pawl.namespace, store, apps.service())
    assert "so it will" in proposed(pawl, always_true)
    assert pawl.act(*setting(right)).endings == [("recovered", "committed")]
