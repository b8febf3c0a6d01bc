"""Wrong probes on real programs that are well. A correction is kept, and a probe that cannot fail shows no gain.

A scripted endpoint stands in for the model, which alone may give a container a new command.
"""

import json

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps, servers
from tests.support.model_replies import finishing, order, repairing
from tests.support.scripted_model import scripted
from tests.support.servers import every_second

pytestmark = pytest.mark.thorough

CANNOT_TELL = "Pawl cannot tell that the new probe asks the program at all"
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


def run_with(pawl, *probes):
    """The model proposes each probe in turn, and then gives up. Returns the run, and why Pawl refused any."""
    orders = [order("k8s.probe_set", "deployment/site", probe="readiness", spec=probe) for probe in probes]
    with scripted(*map(repairing, orders), finishing("hand_over")) as model:
        pawl.config["model"] = model.settings | {"consult": "first"}
        pawl.config["timing"]["rollout"] = 15
        done = pawl.run()
        if proposal := done.json["proposal"]:  # A new command in a pod with credentials waits for a person.
            done = pawl("approve", proposal, "--json")
    return done, model.prompts[-1]


def test_nginx_gets_the_header_that_its_probe_needs(lab, pawl):
    site = servers.nginx(lab, "site", NEEDS_A_HEADER, readinessProbe=getting("/ready"))
    deploy_until_the_probe_fails(lab, pawl.namespace, *site)
    done, told = run_with(pawl, running("true"), getting("/ready", httpHeaders=[{"name": "X-Probe", "value": "yes"}]))
    assert CANNOT_TELL in told
    assert (done.json["outcome"], done.endings) == ("resolved", [("recovered", "committed")])


def test_another_path_shows_no_gain_after_a_503_and_the_proposal_says_so(lab, pawl):
    site = servers.nginx(lab, "site", NEEDS_A_HEADER, readinessProbe=getting("/unwell"))
    deploy_until_the_probe_fails(lab, pawl.namespace, *site)
    wait_until(lambda: "statuscode: 503" in lab.kubectl("get", "events", "-n", pawl.namespace), "nginx to answer")
    settings = ["--set", "probe=readiness", "--set", f"spec={json.dumps(getting('/'))}"]
    done = pawl("act", "k8s.probe_set", "deployment/site", *settings, "-n", pawl.namespace, "--dry-run", "--json")
    said = " ".join(done.json["change"]["warnings"])
    assert "the program told the old probe that it is unwell" in said
    assert "it will be undone" in said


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
    done, told = run_with(pawl, always_true, right)
    assert CANNOT_TELL in told
    assert (done.json["outcome"], done.endings) == ("resolved", [("recovered", "committed")])
