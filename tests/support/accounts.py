"""Service accounts of the lab, and a real credential plugin that hands out their tokens."""

import json
from datetime import UTC, datetime

from tests.support import apps
from tests.support.proxy import write_kubeconfig

API_VERSION = "client.authentication.k8s.io/v1"


def kubeconfig_for(lab, path, user):
    return write_kubeconfig(path, {"server": lab.api_url, "certificate-authority": str(lab.directory / "ca.crt")}, user)


def new_account(lab, namespace, name):
    """Its token, which stops working once the account is deleted."""
    lab.kubectl("create", "serviceaccount", name, "-n", namespace)
    return lab.kubectl("create", "token", name, "-n", namespace).strip()


def grant(lab, namespace, role, *rules):
    """Gives the account `pawl` of the namespace a role there, or replaces it. A rule is (verbs, group, resources)."""
    listed = [{"verbs": verbs.split(), "apiGroups": [group], "resources": what.split()} for verbs, group, what in rules]
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": role}}
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "pawl", "namespace": namespace}],
    }
    apps.apply(lab, namespace, head | {"kind": "Role", "rules": listed}, head | {"kind": "RoleBinding", **binding})


class Plugin:
    """A shell script that prints what it was last told to offer, and logs each run."""

    def __init__(self, directory):
        self.script, self._offer, self._log = directory / "log-in", directory / "offer.json", directory / "runs"
        self.does('echo "$KUBERNETES_EXEC_INFO $REALM $*" >> "${0%/*}/runs"; cat "${0%/*}/offer.json"')

    def does(self, commands):
        self.script.write_text(f"#!/bin/sh\n{commands}\n")
        self.script.chmod(0o700)

    def offers(self, expires=None, **status):
        if expires is not None:
            status["expirationTimestamp"] = datetime.fromtimestamp(expires, UTC).isoformat()
        fresh = self._offer.with_suffix(".new")
        fresh.write_text(json.dumps({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}))
        fresh.replace(self._offer)

    @property
    def runs(self):
        return self._log.read_text().splitlines() if self._log.exists() else []

    def as_user(self, **settings):
        """For a kubeconfig in the same directory."""
        return {"exec": {"apiVersion": API_VERSION, "command": "./log-in", "interactiveMode": "Never", **settings}}
