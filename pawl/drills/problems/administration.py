"""Steps for what the courier keeps outside the fields of Kubernetes objects: database users and configuration files."""

import base64
import json

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import Step
from pawl.drills.bench.steps import kubectl
from pawl.drills.lab import LabError

DATABASE = "statefulset/${database}"
# Without -e, a refused command exits with 0.
VALKEY_CLI = "valkey-cli -e -s /tmp/valkey.sock"


def change_users(command: str) -> Step:
    """Runs an ACL subcommand and saves the result, so that it outlasts the database's pod."""

    def step(fixture: Fixture) -> None:
        for subcommand in (command, "SAVE"):
            kubectl(f"exec ${{database}}-0 -- {VALKEY_CLI} ACL {subcommand}")(fixture)

    return step


def edit_file(target: str, key: str, old: str, new: str) -> Step:
    """Replaces text under one key of a ConfigMap or Secret."""

    def step(fixture: Fixture) -> None:
        obj = fixture.get(target)
        encoded = obj["kind"] == "Secret"
        text = base64.b64decode(obj["data"][key]).decode() if encoded else obj["data"][key]
        if fixture.fill(old) not in text:
            raise LabError(f"{key} in {fixture.fill(target)} does not have the text to replace")
        change = {"stringData" if encoded else "data": {key: text.replace(fixture.fill(old), fixture.fill(new))}}
        fixture.kubectl("patch", fixture.fill(target), "--patch", json.dumps(change))

    return step
