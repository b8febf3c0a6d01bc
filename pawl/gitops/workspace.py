"""Runs Git, Helm and Kustomize in a temporary directory, within limits on time, memory, disk and output."""

import os
import shutil
import signal
import subprocess
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

from pawl.config.settings import GitConfig
from pawl.domain.errors import GitError
from pawl.domain.redaction import mask_secrets, redact_text
from pawl.tools import conda

TIMEOUT, CHECK_EVERY = 60, 0.2
BLOCK, MB = 4_096, 1_000_000
MAX_DISK, MAX_MEMORY, MAX_TEXT = 200 * MB, 500 * MB, 20 * MB
"""For one workspace, for one program, and for what that prints or a source renders to."""
PACKAGES = {"git": "git", "helm": "kubernetes-helm=4", "kustomize": "kustomize=5"}
"""What is fetched from conda-forge for a program that is not on the PATH."""


class TooLargeError(GitError):
    def __init__(self, excess: str) -> None:
        super().__init__(f"{excess}, which is Pawl's limit")


def program_named(name: str) -> str:
    return shutil.which(name) or str(conda.provide(name, [PACKAGES[name]]) / "bin" / name)


@dataclass(frozen=True)
class Workspace:
    """A temporary directory, in which programs run with no configuration or credential of the user's."""

    config: GitConfig
    directory: Path

    def run(self, program: str, *arguments: str | Path, stdin: str = "", env: Mapping[str, str] = {}) -> str:
        """Returns the program's output. Raises GitError with its last words if it fails, or ends it at a limit."""
        command, deadline = [program_named(program), *arguments], time.monotonic() + TIMEOUT
        env = {"HOME": str(self.directory), "TMPDIR": str(self.directory), "LC_ALL": "C", **env}
        with TemporaryFile() as given, TemporaryFile() as output, TemporaryFile() as errors:
            given.write(stdin.encode())
            given.seek(0)
            with subprocess.Popen(
                command, stdin=given, stdout=output, stderr=errors, env=env, cwd=self.directory, start_new_session=True
            ) as process:
                try:
                    while not _has_ended(process) and output.tell() + errors.tell() <= MAX_TEXT:
                        self.check_size()
                        if _memory_of(process) > MAX_MEMORY:
                            raise TooLargeError(f"{program} needs over {MAX_MEMORY // MB} MB of memory")
                        if time.monotonic() > deadline:
                            raise GitError(f"{program} gave no answer within {TIMEOUT} s", is_transient=True)
                finally:
                    if process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)
            if output.tell() + errors.tell() > MAX_TEXT:
                raise TooLargeError(f"{program} prints over {MAX_TEXT // MB} MB")
            answer = errors if process.returncode else output
            answer.seek(0)
            text = answer.read().decode(errors="replace")
        if process.returncode:
            said = " ".join(text.replace(f"{self.directory}/", "").split())
            raise GitError(redact_text(mask_secrets(credentials_of(self.config), said))[-500:])
        return text

    def check_size(self) -> None:
        """An empty file counts for a block, so that this limits their number too."""
        size = 0
        for directory, _, names in os.walk(self.directory):
            for name in (".", *names):
                with suppress(FileNotFoundError):
                    size += max(os.lstat(f"{directory}/{name}").st_size, BLOCK)
            if size > MAX_DISK:
                raise TooLargeError(f"the repository and its charts take over {MAX_DISK // MB} MB of disk")


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(CHECK_EVERY)
    return process.returncode is not None


def _memory_of(process: subprocess.Popen[bytes]) -> int:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        return sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True)))
    return 0


@contextmanager
def workspace_for(config: GitConfig) -> Iterator[Workspace]:
    with TemporaryDirectory(prefix="pawl-git-") as directory:
        yield Workspace(config, Path(directory).resolve())


def credentials_of(config: GitConfig) -> tuple[str, str]:
    """The token, and the same for HTTP's basic authentication."""
    token, user = config.token.read(), "oauth2" if config.forge == "gitlab" else "x-access-token"
    return token, b64encode(f"{user}:{token}".encode()).decode()
