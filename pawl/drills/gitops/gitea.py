"""Runs real Gitea on loopback, and acts there as the team that owns the manifests."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
import yaml

from pawl.config.settings import GitConfig, Secret
from pawl.domain.objects import Json
from pawl.drills.bench.fixture import name_of
from pawl.drills.lab import LabError, wait_until
from pawl.drills.lab.commands import run
from pawl.tools import conda

TEAM = "shop"
Files = Mapping[str, str | None]
"""Each file's text. None deletes it."""
_AUTHOR = {f"GIT_{who}_{what}": "team" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def git(directory: Path, *arguments: str, **environment: str) -> str:
    isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "no_proxy": "*"}
    return run("git", *arguments, cwd=directory, env=environment | isolated | _AUTHOR).strip()


class _Dumper(yaml.SafeDumper):
    """Writes a file that a field holds as a block, as people do."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def as_yaml(document: object) -> str:
    """Without the aliases that PyYAML would write for a part that occurs twice."""
    return yaml.dump(json.loads(json.dumps(document)), None, _Dumper, sort_keys=False)


def files_of(manifests: Iterable[Json]) -> Files:
    return {f"{name_of(obj).replace('/', '-')}.yaml": as_yaml(obj) for obj in manifests}


def commit(directory: Path, files: Files) -> str:
    """Commits these files, and returns the hash."""
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (directory / name).unlink()
        else:
            (directory / name).write_bytes(text.encode())
    git(directory, "add", "--all")
    git(directory, "commit", "--quiet", "--allow-empty", "--message=Change")
    return git(directory, "rev-parse", "HEAD")


@dataclass(frozen=True)
class Gitea:
    """`directory` holds the token, and a clone of each project."""

    url: str
    token: str
    directory: Path
    ca_file: Path | None

    @property
    def config(self) -> GitConfig:
        (self.directory / "token").write_text(self.token)
        token = Secret(file=self.directory / "token")
        return GitConfig.model_validate({"forge": "gitea", "url": self.url, "token": token, "ca_file": self.ca_file})

    def api(self, method: str, path: str, **fields: object) -> Any:
        headers, verify = {"Authorization": f"token {self.token}"}, str(self.ca_file) if self.ca_file else True
        try:
            with requests.Session() as session:
                session.trust_env = False
                url = f"{self.url}/api/v1/{path}"
                answer = session.request(method, url, json=fields or None, headers=headers, verify=verify, timeout=60)
            answer.raise_for_status()
        except requests.RequestException as error:
            raise LabError(f"Gitea failed: {error}") from error
        return answer.json() if answer.content else None

    def project(self, name: str, files: Files) -> str:
        """Makes a private project, and returns its address."""
        self.api("POST", "user/repos", name=name, private=True, default_branch="main")
        (self.directory / name).mkdir()
        git(self.directory / name, "init", "--quiet", "--initial-branch=main")
        self.push(name, files)
        wait_until(lambda: not self.api("GET", f"repos/{TEAM}/{name}")["empty"], "Gitea to see the first commit")
        return f"{self.url}/{TEAM}/{name}.git"

    def push(self, name: str, files: Files) -> str:
        made = commit(self.directory / name, files)
        self._remote(name, "push")
        return made

    def pull(self, name: str, branch: str = "main") -> str:
        self._remote(name, "pull", branch)
        return git(self.directory / name, "rev-parse", "HEAD")

    def merge(self, name: str, number: int) -> None:
        """Gitea refuses until it has checked the pull request."""
        path = f"repos/{TEAM}/{name}/pulls/{number}/merge"
        wait_until(lambda: self.api("POST", path, Do="squash") is None, "Gitea to merge")

    def _remote(self, name: str, verb: str, branch: str = "main") -> None:
        url = self.url.replace("//", f"//{TEAM}:{self.token}@")
        trust = {"GIT_SSL_CAINFO": str(self.ca_file)} if self.ca_file else {}
        git(self.directory / name, verb, "--quiet", f"{url}/{TEAM}/{name}.git", branch, **trust)


@contextmanager
def gitea(directory: Path, certificate_and_key: tuple[Path, Path] | None = None) -> Iterator[Gitea]:
    """Gitea does not run as root, so under root it runs as `nobody`, from a directory that is that user's."""
    with tempfile.TemporaryDirectory() as name, socket.socket() as spare:
        home, user = Path(name), {"user": "nobody", "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
        spare.bind(("127.0.0.1", 0))
        scheme, port = "https" if certificate_and_key else "http", spare.getsockname()[1]
        url = f"{scheme}://127.0.0.1:{port}"
        for file, copy in zip(certificate_and_key or (), ("crt", "key"), strict=False):
            shutil.copy(file, home / copy)
        (home / "app.ini").write_text(
            f"[server]\nPROTOCOL={scheme}\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nROOT_URL={url}/\n"
            f"CERT_FILE={home}/crt\nKEY_FILE={home}/key\nDISABLE_SSH=true\nOFFLINE_MODE=true\n"
            "[database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n[cron.update_checker]\nENABLED=false\n"
            "[service]\nDISABLE_REGISTRATION=true\n[log]\nLEVEL=Error\n"
        )
        program = shutil.copy(conda.provide("gitea", ["gitea=1.25"]) / "bin/gitea", home / "gitea")
        for path in (home, *home.iterdir()) if user else ():
            shutil.chown(path, "nobody")
        command = [str(program), "--work-path", name, "--config", str(home / "app.ini")]
        environment = {"HOME": name, "USER": "nobody", "PATH": "/usr/bin:/bin"}
        options: dict[str, Any] = {"env": environment, "cwd": home, "text": True, **user}
        account = f"admin user create --username {TEAM} --email {TEAM}@example.test --random-password --access-token"
        try:
            subprocess.check_output([*command, "migrate"], timeout=300, **options)
            made = subprocess.check_output(
                [*command, *account.split(), "--must-change-password=false"], timeout=300, **options
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise LabError(f"cannot set up Gitea: {error}") from error
        token = re.findall(r"\b[0-9a-f]{40}\b", made)[0]
        server = Gitea(url, token, directory, certificate_and_key[0] if certificate_and_key else None)
        spare.close()
        with subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, **options) as process:
            try:
                wait_until(lambda: server.api("GET", "version"), "Gitea to start")
                yield server
            finally:
                process.kill()
