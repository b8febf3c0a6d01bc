"""Pull requests on GitHub, GitLab and Gitea: open one once, find it again, read its state, and comment on it.

Nothing here merges. Requests go only to the configured API, and no redirect or link in an answer is followed.
"""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from pawl.config.settings import GitConfig
from pawl.domain.errors import GitError
from pawl.domain.git import Commit, PullRequest, PullRequestState
from pawl.domain.objects import Json, dig
from pawl.domain.redaction import mask_secrets, redact_text
from pawl.gitops.repository import Checkout
from pawl.gitops.workspace import workspace_for
from pawl.tools.http import NoResponseError, RawResponse, retry_after, send_request

TIMEOUT = 15
TRIES = 3
PAGE_SIZE, MAX_PAGES = 50, 40
MAX_ANSWER_BYTES = 10_000_000
MAX_TEXT = 60_000
"""GitHub takes 65,536 characters in a description or a comment."""


@dataclass(frozen=True)
class Dialect:
    """How one forge spells the API."""

    api: str
    project: str = "repos/{project}"
    pulls: str = "pulls"
    comments: str = "issues/{number}/comments"
    head: str = "head"
    base: str = "base"
    description: str = "body"
    page_size: str = "per_page"
    headers: tuple[tuple[str, str], ...] = ()
    push_lets_open: bool = False
    """Whether every token that may push may also open pull requests."""
    has_merge_request_rights: bool = False
    """Whether opening one takes a role and a scope of its own, which the API can be asked about."""


DIALECTS = {
    # The next version of the API no longer names a merge's commit.
    "github": Dialect("api/v3", headers=(("X-GitHub-Api-Version", "2022-11-28"),)),
    "gitea": Dialect("api/v1", page_size="limit", push_lets_open=True),
    "gitlab": Dialect(
        "api/v4",
        "projects/{id}",
        "merge_requests",
        "merge_requests/{number}/notes",
        "source_branch",
        "target_branch",
        "description",
        has_merge_request_rights=True,
    ),
}


class Forge:
    """One project's pull requests. Every method raises GitError, and may be called again after one or after a crash."""

    def __init__(self, config: GitConfig, project: str = "") -> None:
        self._config, self._project, self._dialect = config, project, DIALECTS[config.forge]
        own = "https://api.github.com" if config.url.host == "github.com" else None
        self._api = str(config.api_url or own or config.url_of(self._dialect.api)).rstrip("/")
        self._url = f"{self._api}/{self._dialect.project.format(project=project, id=quote(project, safe=''))}"
        self._name = self._url if project else self._api

    def open(self, commit: Commit, branch: str, title: str, description: str) -> PullRequest:
        """Pushes the commit to `branch` and opens its pull request, unless that branch has or has had one."""
        if found := self.find(branch, commit.branch):
            return found
        title = " ".join(redact_text(title).split())[:200]
        with workspace_for(self._config) as workspace:
            checkout = Checkout(workspace, self._project)
            if checkout.branch_named(branch) is None:
                checkout.stage(commit)
                checkout.push(branch, title)
        dialect = self._dialect
        fields = {dialect.head: branch, dialect.base: commit.branch, dialect.description: _text(description)}
        try:
            return _pull_request(self._json("POST", dialect.pulls, {"title": title, **fields}))
        except GitError:
            # The answer may have been lost, or another process may have come first.
            if found := self.find(branch, commit.branch):
                return found
            raise

    def find(self, branch: str, base: str) -> PullRequest | None:
        """The pull request from one of the project's own branches, whatever its state."""
        if self._config.forge == "gitea":
            found = self._json("GET", f"pulls/{quote(base, safe='')}/{quote(branch)}", absent_ok=True)
            return _pull_request(found) if found else None
        owner = f"{self._project.partition('/')[0]}:" if self._config.forge == "github" else ""
        query = {"state": "all", self._dialect.head: owner + branch, self._dialect.base: base}
        own = (
            each
            for each in self._listed(self._dialect.pulls, query)
            if each.get("source_project_id") == each.get("target_project_id")
        )
        return next(map(_pull_request, own), None)

    def check_token(self) -> None:
        """Needs no project. A token that may not read its own user, as a GitHub App's, is refused only with 403."""
        response = self._request("GET", f"{self._api}/user")
        if response.status != 403:
            self._parsed(response, dict)

    def check_rights(self) -> bool:
        """Raises GitError unless the token may push and read pull requests, or if it is known not to open them.

        Returns whether it is known to open them. It changes nothing.
        """
        listed = self._request("GET", f"{self._url}/{self._dialect.pulls}?{self._dialect.page_size}=1")
        self._parsed(listed, list)
        with workspace_for(self._config) as workspace:
            Checkout(workspace, self._project).try_push()
        if self._dialect.has_merge_request_rights:
            return self._check_merge_request_rights()
        # The scope that pushes also opens pull requests. GitHub names no scopes for a fine-grained or an App's token.
        return self._dialect.push_lets_open or bool(listed.headers.get("X-OAuth-Scopes"))

    def _check_merge_request_rights(self) -> bool:
        """GitLab asks for a role and a scope. It names the scopes of an access token, but not of an OAuth token."""
        may_open = self._parsed(self._request("GET", self._url), dict).get("can_create_merge_request_in")
        if may_open is False:
            raise GitError(f"{self._project}: the user of `git.token` may not open merge requests there")
        token = self._request("GET", f"{self._api}/personal_access_tokens/self")
        scopes = [] if token.status in (400, 403, 404) else self._parsed(token, dict).get("scopes") or []
        if "read_api" in scopes and "api" not in scopes:
            raise GitError(f"{self._project}: `git.token` lacks the scope `api`, so it cannot open merge requests")
        return bool(may_open) and "api" in scopes

    def get(self, number: int) -> PullRequest:
        return _pull_request(self._json("GET", f"{self._dialect.pulls}/{number}"))

    def comment(self, number: int, key: str, text: str) -> None:
        """Adds a comment, unless the pull request has one with this key."""
        path, mark = self._dialect.comments.format(number=number), f"<!-- pawl: {key} -->"
        if not any(mark in (each.get("body") or "") for each in self._listed(path, {})):
            self._json("POST", path, {"body": f"{_text(text)}\n\n{mark}"})

    def _listed(self, path: str, query: Json) -> Iterator[Json]:
        for page in range(1, MAX_PAGES + 1):
            paging = {self._dialect.page_size: PAGE_SIZE, "page": page}
            response = self._request("GET", f"{self._url}/{path}?{urlencode(query | paging)}")
            yield from self._parsed(response, list)
            if 'rel="next"' not in response.headers.get("Link", ""):
                return
        raise GitError(f"{self._project} has more than {PAGE_SIZE * MAX_PAGES} items at {path}")

    def _json(self, method: str, path: str, body: Json | None = None, absent_ok: bool = False) -> Any:
        response = self._request(method, f"{self._url}/{path}", body)
        return None if absent_ok and response.status == 404 else self._parsed(response, dict)

    def _request(self, method: str, url: str, body: Json | None = None) -> RawResponse:
        """Obeys `Retry-After`. After any other failure only a read is repeated: a write may have arrived."""
        headers = {"Authorization": f"Bearer {self._config.token.read()}", "Content-Type": "application/json"}
        headers |= dict(self._dialect.headers)
        data = json.dumps(body).encode() if body else None
        for tried in range(1, TRIES + 1):
            try:
                response = send_request(method, url, headers, TIMEOUT, self._config.ca_file, data, MAX_ANSWER_BYTES)
            except NoResponseError as error:
                raise GitError(f"cannot reach {self._name}: {error}", is_transient=True) from error
            may_retry = _is_limited(response) and "Retry-After" in response.headers
            if tried == TRIES or not (may_retry or (response.status >= 500 and method == "GET")):
                break
            time.sleep(retry_after(response.headers) or 0.3 * tried)
        return response

    def _parsed(self, response: RawResponse, shape: type) -> Any:
        try:
            document = json.loads(response.body)
        except ValueError:
            document = None
        if response.status < 300 and isinstance(document, shape):
            return document
        limited, status = _is_limited(response), response.status
        meanings = {
            3: "it redirects, which Pawl does not follow: check `git.url`, and whether the project has moved",
            2: f"it does not answer as {self._config.forge} does",
            401: "it does not accept `git.token`",
            403: "`git.token` lacks the right to read and write its pull requests",
            404: "it does not exist, or `git.token` may not see it",
        }
        meaning = (
            "its rate limit is used up" if limited else meanings.get(status) or meanings.get(status // 100, "it failed")
        )
        said = " ".join(str(dig(document, key, default="")) for key in ("message", "error", "errors")).strip()
        said = redact_text(mask_secrets([self._config.token.read()], said))[:300]
        raise GitError(f"{self._name}: {meaning} ({f'{status} {said}'.strip()})", limited or status >= 500)


def _is_limited(response: RawResponse) -> bool:
    """GitHub answers 403 as well as 429, and may tell of its secondary limit only in words."""
    used_up = response.headers.get("X-RateLimit-Remaining") == "0" or "Retry-After" in response.headers
    return response.status == 429 or (response.status == 403 and (used_up or b"rate limit" in response.body))


def _text(text: str) -> str:
    """Without credentials. GitLab would run a line such as `/merge` as a command."""
    return re.sub(r"(?m)^([ \t]*)/", r"\1\\/", redact_text(text)[:MAX_TEXT])


def _pull_request(answer: Json) -> PullRequest:
    try:
        return _read_pull_request(answer)
    except (KeyError, ValueError) as error:
        raise GitError(f"the forge's answer is no pull request: {redact_text(str(error))[:100]}") from error


def _read_pull_request(answer: Json) -> PullRequest:
    # Gitea also calls a draft unmergeable, and one that it has not checked yet, though its base has not moved.
    moved = answer.get("merge_base") != dig(answer, "base", "sha") and not answer.get("draft")
    merge = ""
    if answer.get("merged_at") or answer.get("state") == "merged":
        # After a fast-forward, GitLab has no commit but the head.
        state, merge = (
            PullRequestState.MERGED,
            answer.get("merge_commit_sha") or answer.get("squash_commit_sha") or answer["sha"],
        )
    elif answer.get("state") == "closed":
        state = PullRequestState.CLOSED
    elif answer.get("has_conflicts") or (answer.get("mergeable") is False and moved):
        state = PullRequestState.CONFLICTING
    else:
        state = PullRequestState.OPEN
    number, url = answer.get("iid") or answer["number"], answer.get("web_url") or answer["html_url"]
    return PullRequest(number=number, url=url, state=state, merge_commit=merge)
