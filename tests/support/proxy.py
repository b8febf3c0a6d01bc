"""A stand-in for a failing network: a loopback proxy before a real server, which injects failures on request."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import ThreadingHTTPServer

import requests
import yaml

from tests.support.loopback import Handler, serving

HANG_UP = object()


@dataclass
class Request:
    method: str
    path: str
    agent: str
    forward: object
    """Sends the request on, and returns the real (status, body)."""

    @property
    def is_write(self):
        return self.agent.startswith("pawl/txn")

    @property
    def is_undo(self):
        return self.agent.startswith("pawl-undo/")


def refusal(status):
    return status, json.dumps({"kind": "Status", "code": status, "message": "injected failure"}).encode()


class Proxy(ThreadingHTTPServer):
    """`interfere(request)` returns a (status, body), HANG_UP, or None to let the request through."""

    request_queue_size = 64

    def __init__(self, upstream, **options):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.options = upstream, options
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.interfere = lambda request: None

    def handle_error(self, request, client_address):
        """A client that was killed, or that gave up waiting, is what these tests are about."""


@contextmanager
def before_the_api(lab, pawl):
    files = {name: str(lab.directory / name) for name in ("admin.crt", "admin.key", "ca.crt")}
    with serving(Proxy(lab.api_url, cert=(files["admin.crt"], files["admin.key"]), verify=files["ca.crt"])) as proxy:
        pawl.environment["KUBECONFIG"] = write_kubeconfig(pawl.directory / "through-proxy", {"server": proxy.url}, {})
        yield proxy


def write_kubeconfig(path, cluster, user):
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }
    path.write_text(yaml.safe_dump(config))
    return str(path)


class _Handler(Handler):
    def handle_any(self):
        body = self.read_body()
        headers = {
            name: self.headers[name] for name in ("Accept", "Content-Type", "User-Agent") if name in self.headers
        }

        def forward():
            with requests.Session() as session:
                session.trust_env = False
                url = self.server.upstream + self.path
                answer = session.request(
                    self.command, url, data=body, headers=headers, timeout=30, **self.server.options
                )
            return answer.status_code, answer.content

        answer = self.server.interfere(Request(self.command, self.path, headers.get("User-Agent", ""), forward))
        if answer is not HANG_UP:
            status, content = answer or forward()
            self.reply(status, content, {"Content-Type": "application/json"})

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any  # noqa: N815
