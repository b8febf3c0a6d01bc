"""A fault in one namespace that only an SLO in another shows."""

import pytest

from pawl.drills import shop
from pawl.drills.lab import wait_until
from tests.support import apps

pytestmark = pytest.mark.thorough

BILLING = """
import http.server, os, threading, time, urllib.request
calls = {200: 0, 500: 0}
class Metrics(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("".join(f'calls_total{{code="{c}"}} {n}\\n' for c, n in calls.items()).encode())
threading.Thread(target=http.server.HTTPServer(("", 7000), Metrics).serve_forever).start()
while True:
    try:
        urllib.request.urlopen(os.environ["LEDGER_URL"], timeout=1)
        calls[200] += 1
    except OSError:
        calls[500] += 1
    time.sleep(0.1)
"""


@pytest.fixture
def back(lab, namespace):
    lab.kubectl("create", "namespace", name := f"{namespace}-db")
    yield name
    shop.remove(lab, name)


def test_an_edit_that_shows_nothing_in_its_own_namespace_is_taken_back_by_its_callers_slo(lab, pawl, back):
    def serving(directory):
        return apps.workload("ledger", command=["python", "-m", "http.server", "7000"], workingDir=directory)

    front = pawl.namespace
    apps.deploy(lab, back, serving("/etc"), apps.service("ledger"))
    env = [{"name": "LEDGER_URL", "value": f"http://ledger.{back}:80/hosts"}]
    billing = apps.workload("billing", command=["python", "-c", BILLING], env=env)
    scraped = {"prometheus.io/scrape": "true", "prometheus.io/port": "7000"}
    billing["spec"]["template"]["metadata"]["annotations"] = scraped
    apps.deploy(lab, front, billing)
    rate = f'sum(rate(calls_total{{namespace="{front}"%s}}[10s]))'
    query = " / ".join([rate % ',code="500"', rate % ""])
    pawl.config["prometheus"] = {"url": lab.prometheus_url}
    pawl.config["slos"] = [{"name": "errors", "namespace": front, "query": query, "max": 0.05}]
    both = ("run", "-n", front, "-n", back, "--json")
    wait_until(lambda: pawl(*both).json["outcome"] == "healthy", "both to be healthy", 60, 2)

    apps.deploy(lab, back, serving("/tmp"))
    wait_until(lambda: pawl.diagnose().json["outcome"] == "unhealthy", "the SLO to be missed", 60, 2)
    run = pawl(*both, "--yes").json
    assert (run["outcome"], len(run["attempts"])) == ("resolved", 1), run
    assert (run["causes"][0]["namespace"], run["causes"][0]["name"]) == (back, "ledger")
