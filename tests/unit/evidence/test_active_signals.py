"""Which namespaces a real Prometheus has something to say about."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pawl.config import EndpointConfig, Slo
from pawl.evidence.metrics import Telemetry
from pawl.tools.prometheus import Prometheus
from tests.support.metering import OwnPrometheus, await_reading
from tests.support.objects import view, workload
from tests.support.proxy import serving


class Queues(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            b'queue_depth{namespace="long"} 500\nqueue_depth{namespace="short"} 5\nqueue_depth{pod="index-r7-0"} 500\n'
        )

    def log_message(self, *_):
        """Quiet."""


def test_alerts_and_slos_that_are_not_met_stir_their_namespaces_and_an_outage_stirs_all(tmp_path):
    queries = {"met": "min(queue_depth)", "missed": "max(queue_depth)", "empty": "no_such", "nan": "vector(0) / 0"}
    slos = [Slo(name="depth", namespace=namespace, query=query, max=10) for namespace, query in queries.items()]
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Queues)) as exporter:
        server = OwnPrometheus(tmp_path, "", exporter)
        telemetry = Telemetry(Prometheus(EndpointConfig(url=server.url), None), slos)

        def read():
            active_signals = telemetry.active_signals()
            concerned = [name for name in ("index", "desk") if active_signals.concern(view(workload(name)))]
            return active_signals.everywhere, active_signals.namespaces, concerned

        server.start()
        try:
            server.await_series("count(ALERTS) == 2")
            await_reading(read, (False, {"long", "missed", "empty", "nan"}, ["index"]))
        finally:
            server.stop()
    assert telemetry.active_signals().everywhere
