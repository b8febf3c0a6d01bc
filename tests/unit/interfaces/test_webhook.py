from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pawl.config.settings import Heartbeat
from pawl.interfaces.webhook import HeartbeatSender
from tests.support.loopback import serving


class Sloppy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nno colon here\r\n\r\n")


def test_a_receiver_with_a_malformed_header_does_not_put_its_address_in_the_log(caplog, monkeypatch):
    monkeypatch.setattr("pawl.interfaces.webhook.TIMEOUT", 60)
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Sloppy)) as monitor:
        HeartbeatSender(Heartbeat(url=f"http://127.0.0.1:{monitor.server_port}/planted-in-the-path"))()
    assert "planted" not in caplog.text
