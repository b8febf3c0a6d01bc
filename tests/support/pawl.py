"""Runs the real `pawl` command, as a user would."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import yaml
from psycopg.rows import dict_row

from pawl.drills.lab import wait_until

TIMEOUT = 300
BRISK = {
    "hold": 4,
    "deadline": 150,
    "lease": 5,
    "controller_hold": 12,
    "api_patience": 8,
    "config_propagation": 30,
    "rollout": 60,
}

LONG_LEASE = 120
"""Beside a live rival, which would take a brisk lease from a process that merely got no CPU for a while."""


class Process:
    def __init__(self, command, environment, directory, stdin=subprocess.DEVNULL):
        self._files = Path(tempfile.mkdtemp(dir=directory))
        with (self._files / "out").open("w") as out, (self._files / "err").open("w") as err:
            self.popen = subprocess.Popen(command, env=environment, stdin=stdin, stdout=out, stderr=err)

    @property
    def stdout(self):
        return (self._files / "out").read_text()

    @property
    def stderr(self):
        return (self._files / "err").read_text()

    @property
    def status(self):
        return self.popen.returncode

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def endings(self):
        return [(attempt["verdict"], attempt["state"]) for attempt in self.json["attempts"]]

    def wait(self):
        try:
            self.popen.wait(TIMEOUT)
        finally:
            print(self.popen.args[6:], self.stderr, self.stdout[:3000], sep="\n")
        assert "Traceback" not in self.stderr, self.stderr
        return self

    def until_it_says(self, text):
        wait_until(lambda: self.popen.poll() is not None or text in self.stderr, f"pawl to say {text!r}", TIMEOUT, 0.05)
        assert text in self.stderr, self.stderr
        return self


class Pawl:
    """`config`, `approval` and `environment` may be changed between commands."""

    def __init__(self, directory, kubeconfig, database_url, namespace):
        self.directory, self.namespace = directory, namespace
        # Tests share a cluster, so each keeps even its cluster-wide Lease in its own namespace.
        self.config = {"timing": dict(BRISK), "writes": {"lease_namespace": namespace, "cluster_objects": True}}
        self.approval = ["--yes", "--allow", "guarded"]
        self.environment = {"KUBECONFIG": str(kubeconfig), "PAWL_DATABASE_URL": database_url}
        self._started = []

    def write_config(self):
        path = self.directory / f"config-{len(self._started)}.yaml"
        path.write_text(yaml.safe_dump(self.config))
        return str(path)

    def start(self, *arguments, stdin=subprocess.DEVNULL, **environment):
        merged = {**os.environ, "PAWL_CONFIG": self.write_config(), **self.environment, **environment}
        self._started.append(
            Process(["nice", "-n", "3", sys.executable, "-m", "pawl", *arguments], merged, self.directory, stdin)
        )
        return self._started[-1]

    def __call__(self, *arguments, **environment):
        return self.start(*arguments, **environment).wait()

    def start_run(self, **environment):
        return self.start("run", "-n", self.namespace, *self.approval, "--json", **environment)

    def run(self, **environment):
        return self.start_run(**environment).wait()

    def start_act(self, action, target, *settings, **environment):
        pairs = [word for setting in settings for word in ("--set", setting)]
        return self.start("act", action, target, "-n", self.namespace, *pairs, *self.approval, "--json", **environment)

    def act(self, action, target, *settings, **environment):
        return self.start_act(action, target, *settings, **environment).wait()

    def diagnose(self):
        return self("diagnose", "-n", self.namespace, "--json")

    def sql(self, query, *params):
        url = self.environment["PAWL_DATABASE_URL"]
        with psycopg.connect(url, row_factory=dict_row, options="-c search_path=pawl", autocommit=True) as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.description else []

    def kill_leftovers(self):
        for process in self._started:
            process.popen.kill()
            process.popen.wait()
