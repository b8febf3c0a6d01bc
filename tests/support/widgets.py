"""A custom kind of a test's own. The test writes each status, as a stand-in for an operator."""

import json
import secrets
from contextlib import contextmanager

from pawl.drills.lab import wait_until
from tests.support import apps


class Widgets:
    def __init__(self, lab):
        self.lab, self.group = lab, f"t{secrets.token_hex(4)}.example.com"
        self.kind, self.resource = f"Widget.{self.group}", f"widgets.{self.group}"

    def create(self, namespace, name, ready):
        widget = {"apiVersion": f"{self.group}/v1", "kind": "Widget", "metadata": {"name": name}}
        self.lab.write("POST", f"/apis/{self.group}/v1/namespaces/{namespace}/widgets", widget)
        self.report(namespace, name, ready)

    def report(self, namespace, name, ready, **status):
        """Returns the new resourceVersion."""
        condition = {"type": "Ready", "status": str(ready), "reason": "Made" if ready else "OutOfParts"}
        patch = json.dumps({"status": {"conditions": [condition], **status}})
        options = ["--subresource=status", "--type=merge", "-o", "jsonpath={.metadata.resourceVersion}"]
        return self.lab.kubectl("patch", self.resource, name, "-n", namespace, "-p", patch, *options)


@contextmanager
def widgets_in(lab):
    widgets = Widgets(lab)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": "Widget", "plural": "widgets"}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": widgets.resource},
        "spec": {"group": widgets.group, "scope": "Namespaced", "names": names, "versions": [version]},
    }
    apps.apply(lab, "default", definition)
    try:
        wait_until(lambda: lab.kubectl("get", widgets.resource, "-o", "json"), "the kind to be served")
        yield widgets
    finally:
        lab.kubectl("delete", "customresourcedefinition", widgets.resource, "--wait=false")
