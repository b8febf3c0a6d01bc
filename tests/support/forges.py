"""Stand-ins for GitHub and GitLab that are built from their REST documentation around real Git."""

import base64
import json
import os
import re
import ssl
import subprocess
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import requests

from pawl.config.settings import GitConfig
from pawl.drills.gitops.gitea import commit, git
from tests.support.chart import helm
from tests.support.loopback import Handler, serving
from tests.support.tls import self_signed

TOKEN, PROJECT = "planted-for-the-forge", "shop/deploy"


def _config(forge, url, token, directory, ca_file):
    (directory / "token").write_text(token)
    return GitConfig(forge=forge, url=url, token={"file": directory / "token"}, ca_file=ca_file)


class StandIn(ThreadingHTTPServer):
    """One private project. Each answer in `injected` replaces that of the next request that it matches."""

    def __init__(self, forge, directory):
        super().__init__(("127.0.0.1", 0), _StandInHandler)
        certificate, key = self_signed(directory, "forge")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.forge, self.url = forge, f"https://127.0.0.1:{self.server_port}"
        self.config = _config(forge, self.url, TOKEN, directory, certificate)
        self.repository, self.directory = f"{self.url}/{PROJECT}.git", directory / "forge" / f"{PROJECT}.git"
        self.directory.mkdir(parents=True)
        git(self.directory, "init", "--quiet", "--initial-branch=main")
        self.pulls, self.comments, self.injected, self.requests = [], [], [], []
        self.scopes = ["repo" if forge == "github" else "api"]

    def handle_error(self, request, client_address):
        """A client that distrusts the certificate hangs up."""

    def commit(self, files):
        return commit(self.directory, files)

    def shown(self, pull):
        number, state = self.pulls.index(pull) + 1, pull["state"]
        merge = {"merge_commit_sha": "f" * 40, "merged_at": "2026-01-01T00:00:00Z" if state == "merged" else None}
        if self.forge == "github":
            own = {"number": number, "html_url": f"{self.url}/pull/{number}", "mergeable": state != "conflicting"}
            return merge | own | {"state": "closed" if state in ("merged", "closed") else "open", "base": {"sha": "0"}}
        own = {"id": 900, "iid": number, "web_url": f"{self.url}/-/merge_requests/{number}", "target_project_id": 1}
        own |= {"source_project_id": pull.get("fork", 1), "has_conflicts": state == "conflicting"}
        return merge | own | {"state": state if state in ("merged", "closed") else "opened"}


class _StandInHandler(Handler):
    def do_GET(self):
        server, url, body = self.server, urlsplit(self.path), self.read_body()
        server.requests.append(request := f"{self.command} {self.path}")
        injected = next((each for each in server.injected if re.search(each[0], request)), None)
        if injected:
            server.injected.remove(injected)
        scheme, _, shown = self.headers.get("Authorization", "").partition(" ")
        if injected and "after" not in injected:
            answer = injected[1:]
        elif (base64.b64decode(shown).decode().partition(":")[2] if scheme == "Basic" else shown) != TOKEN:
            answer = 401, {"message": f"Bad credentials {shown}"}, {"WWW-Authenticate": "Basic"}
        else:
            answer = self._api(url, body) if url.path.startswith("/api/") else self._git(url, body)
            answer = injected[1:-1] if injected else answer
        status, content, headers = answer
        if server.forge == "github" and server.scopes:
            headers = headers | {"X-OAuth-Scopes": ", ".join(server.scopes)}
        self.reply(status, content if isinstance(content, bytes) else json.dumps(content).encode(), headers)

    def do_POST(self):
        self.do_GET()

    def _git(self, url, body):
        environment = {
            "GIT_PROJECT_ROOT": str(self.server.directory.parents[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "pawl",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "PATH": os.environ["PATH"],
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True, check=False)
        head, _, content = output.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), content, headers

    def _api(self, url, body):
        server, query, is_github = self.server, dict(parse_qsl(url.query)), self.server.forge == "github"
        root = f"/api/v3/repos/{PROJECT}/" if is_github else "/api/v4/projects/shop%2Fdeploy/"
        pulls, head, base = (
            ("pulls", "head", "base") if is_github else ("merge_requests", "source_branch", "target_branch")
        )
        route, given = unquote(url.path.removeprefix(root)), json.loads(body or "{}")
        if re.fullmatch(r"issues/\d+/comments" if is_github else r"merge_requests/\d+/notes", route):
            server.comments += [given] if given else []
            return (201, given, {}) if given else self._page(server.comments, query)
        if found := re.fullmatch(rf"{pulls}/(\d+)", route):
            shown = server.shown(server.pulls[int(found[1]) - 1])
            if is_github and self.headers.get("X-GitHub-Api-Version") != "2022-11-28":
                del shown["merge_commit_sha"]  # As in the version 2026-03-10.
            return 200, shown, {}
        if re.fullmatch(r"/api/v\d/user", route):
            return 200, {"id": 1}, {}
        if route == "/api/v4/personal_access_tokens/self":
            return (200, {"scopes": server.scopes}, {}) if server.scopes else (400, {"message": "400 Bad request"}, {})
        if f"{url.path}/" == root and not is_github:
            return 200, {"can_create_merge_request_in": True}, {}
        if route != pulls:
            return 404, {"message": "Not Found"}, {}
        if not given:
            # GitHub ignores a head without its owner, and lists only what is open unless it is told otherwise.
            owner = "shop:" if is_github else ""
            asked = query.get(head)
            found = [p for p in server.pulls if not (asked and asked.startswith(owner)) or owner + p[head] == asked]
            found = [p for p in found if p["state"] == "open" or query.get("state") == "all"]
            return self._page(list(map(server.shown, found)), query)
        if any(p[head] == given[head] and p["state"] == "open" and "fork" not in p for p in server.pulls):
            return 422 if is_github else 409, {"message": "A pull request already exists"}, {}
        git(server.directory, "rev-parse", given[head], given[base])
        server.pulls.append(given | {"state": "open"})
        return 201, server.shown(server.pulls[-1]), {}

    def _page(self, items, query):
        size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        link = {"Link": f'<{self.server.url}/elsewhere>; rel="next"'} if len(items) > page * size else {}
        return 200, items[(page - 1) * size : page * size], link


@contextmanager
def stand_in(forge, directory):
    with serving(StandIn(forge, directory)) as server:
        yield server


def publish_chart(real, directory, kind, owner="shop"):
    """Publishes the chart web 1.0.0 with real Gitea's registry, and returns the address of its repository."""
    helm("package", directory, "--destination", directory)
    package, url = directory / "web-1.0.0.tgz", f"{real.url}/api/packages/{owner}/helm"
    if kind == "oci":
        url = f"oci://{real.url.removeprefix('https://')}/{owner}"
        helm("push", package, url, "--ca-file", real.ca_file, "--username=shop", f"--password={real.token}")
    else:
        sent = requests.post(
            f"{url}/api/charts", package.read_bytes(), auth=("shop", real.token), verify=real.ca_file, timeout=60
        )
        sent.raise_for_status()
    return url
