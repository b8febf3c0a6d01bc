"""Checks out repositories of the configured forge into a temporary directory, and pushes to them.

The address that an object names only picks the project. Every request goes to `git.url`, and follows no redirect.
"""

import os
import re
from pathlib import Path

from pawl.config.settings import GitConfig
from pawl.domain.errors import GitError, NoCommitError
from pawl.domain.git import Commit
from pawl.domain.redaction import redact_text
from pawl.gitops.workspace import TIMEOUT, Workspace, credentials_of
from pawl.tools.http import ca_bundle, proxy_for

_ADDRESS = re.compile(r"(?:(?:https?|ssh)://(?:[^/]*@)?([^/:@]+)(?::\d+)?/|[^/:@]+@([^/:@]+):/?)(.+?)(?:\.git)?/?")
_PROJECT = re.compile(r"(?:\.?\w[\w.-]*/)+\.?\w[\w.-]*")
_TRANSIENT = re.compile(r"error: (5\d\d|429)|resolve host|connect to|timed out|no answer|reset|hung up", re.IGNORECASE)


def project_of(config: GitConfig, repository: str) -> str:
    """The project's path, such as `shop/deploy`, from an HTTP or SSH address of the configured forge."""
    found = _ADDRESS.fullmatch(repository)
    if found and (found[1] or found[2]).lower() in (config.url.host, *config.aliases):
        prefix = (config.url.path or "").strip("/")
        if _PROJECT.fullmatch(project := found[3].removeprefix(f"{prefix}/")):
            return project
    raise NoCommitError(f"{redact_text(repository)[:200]} is no repository of {config.url.host}, which `git.url` names")


class Checkout:
    """A shallow clone. A symbolic link becomes a plain file, so that nothing outside it can be read or written."""

    def __init__(self, workspace: Workspace, project: str, name: str = "repository") -> None:
        self.project, self.root, self._workspace = project, workspace.directory / name, workspace
        self._url = workspace.config.url_of(f"{project}.git")
        self.root.mkdir()
        self.git("init", "--quiet", "--template=")

    def git(self, *arguments: str, stdin: str = "") -> str:
        config = self._workspace.config
        settings = {
            f"http.{self._url}.extraHeader": f"Authorization: Basic {credentials_of(config)[1]}",
            "http.followRedirects": "false",
            "http.proxy": proxy_for(self._url) or "",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": str(TIMEOUT),
            "maintenance.auto": "false",
            "core.symlinks": "false",
            "user.name": config.author_name,
            "user.email": config.author_email,
        }
        if isinstance(bundle := ca_bundle(config.ca_file), str):
            settings["http.sslCAPath" if Path(bundle).is_dir() else "http.sslCAInfo"] = str(Path(bundle).absolute())
        # In the environment, the token is neither on disk nor in the list of processes.
        env = {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        env |= {"PATH": os.environ.get("PATH", os.defpath), "GIT_LITERAL_PATHSPECS": "1"}
        return self._workspace.run("git", "-C", self.root, *arguments, stdin=stdin, env=env)

    def branch_named(self, revision: str) -> str | None:
        """The branch that a revision follows, or None if it is no branch. `HEAD` is the default one."""
        ref = revision if revision == "HEAD" else f"refs/heads/{revision.removeprefix('refs/heads/')}"
        listed = self._remote("read", "ls-remote", "--symref", self._url, ref)
        # Git takes the name for a pattern, and Argo CD's ranges of tags look like one.
        found = re.search(rf"^(?:ref: refs/heads/(\S+)|\w+)\t{re.escape(ref)}$", listed, re.MULTILINE)
        return (found[1] if revision == "HEAD" else ref.removeprefix("refs/heads/")) if found else None

    def fetch(self, revision: str, depth: int = 1) -> str:
        """Fetches one commit, by default without its history, and returns its hash."""
        if not re.fullmatch(r"\w[\w./-]*", revision):
            raise NoCommitError(f"{revision[:80]!r} is no branch, tag or commit")
        self._remote("read", "fetch", "--quiet", f"--depth={depth}", "--no-tags", self._url, revision)
        return self.git("rev-parse", "FETCH_HEAD^{commit}").strip()

    def switch_to(self, revision: str) -> str:
        commit = self.fetch(revision)
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self._workspace.check_size()
        return commit

    def changed_files(self) -> list[str]:
        return self.git("diff", "-z", "--name-only", "--no-renames", "HEAD").split("\0")[:-1]

    def patch(self) -> str:
        """What has been changed since the checkout. A chart's fetched dependencies are untracked, and left out.

        It is stored, so it has none of the lines around a change, which could be a Secret's.
        """
        self.git("add", "--update")
        patch = self.git("diff", "--cached", "--binary", "--no-renames", "--unified=0")
        return re.sub(r"(?m)^(@@ [^@]+ @@).*", r"\1", patch)

    def stage(self, commit: Commit) -> None:
        """Only in the index, since writing every file takes long."""
        self.git("reset", "--quiet", self.fetch(commit.base))
        self.git("apply", "--cached", "--unidiff-zero", stdin=commit.patch)

    def try_push(self) -> None:
        """Raises GitError unless the token may push. It sends nothing."""
        self.git("commit", "--quiet", "--allow-empty", "--message=Never sent")
        self._remote("push to", "push", "--dry-run", self._url, "HEAD:refs/heads/pawl/doctor")

    def push(self, branch: str, message: str) -> None:
        """Commits what is staged to a new branch. It never forces, so it cannot replace anyone's work."""
        self.git("commit", "--quiet", "--file=-", stdin=message)
        self._remote("push to", "push", "--quiet", self._url, f"HEAD:refs/heads/{branch}")

    def _remote(self, verb: str, *arguments: str) -> str:
        try:
            return self.git(*arguments)
        except GitError as error:
            refused = "terminal prompts disabled" in str(error)  # Git would ask for a password after a 401.
            said = "the forge does not accept `git.token`" if refused else error
            is_transient = bool(_TRANSIENT.search(str(said)))
            raise GitError(
                f"cannot {verb} {self.project} at {self._workspace.config.url}: {said}", is_transient
            ) from None
