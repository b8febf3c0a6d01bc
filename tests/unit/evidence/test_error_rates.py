"""Error rates for each pod, from a real Prometheus."""

import time
from http.server import ThreadingHTTPServer

from pawl.config import EndpointConfig
from pawl.evidence.error_rates import read_error_rates
from pawl.tools.prometheus import Prometheus
from tests.support.loopback import Handler, serving
from tests.support.metering import OwnPrometheus, await_reading
from tests.support.objects import NAMESPACE, view, workload

PER_SECOND = {
    'rpc_handled_total{pod="index-r1-0",grpc_code="OK"}': 1,
    'rpc_handled_total{pod="index-r1-0",grpc_code="Unavailable"}': 3,
    'rpc_handled_total{pod="index-r1-1",grpc_code="OK"}': 4,
    'http_requests_total{pod="desk-r1-0",code="404"}': 2,
    'http_client_requests_total{pod="desk-r1-0",code="503"}': 9,
    'http_requests_total{pod="desk-r1-1",code="200"}': 0,
}


class Counters(Handler):
    def do_GET(self):
        now = time.time()
        self.reply(200, "".join(f"{series} {pace * now}\n" for series, pace in PER_SECOND.items()).encode())


def test_each_pod_with_traffic_has_the_share_of_its_own_answers_that_fail(tmp_path):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Counters)) as exporter:
        server = OwnPrometheus(tmp_path, NAMESPACE, exporter)
        client = Prometheus(EndpointConfig(url=server.url), None)

        def read():
            rates = read_error_rates(
                client, view(workload("index"), workload("desk")), scrape=10, onset=None, cluster={}
            )
            return {rate.pod: (round(rate.now, 2), rate.has_risen) for rate in rates}

        server.start()
        try:
            server.await_series("count_over_time(rpc_handled_total[1m]) >= 3")
            await_reading(read, {"index-r1-0": (0.75, True), "index-r1-1": (0, False), "desk-r1-0": (0, False)})
        finally:
            server.stop()
