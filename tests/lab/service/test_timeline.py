import json
import os
import shutil
import subprocess

import pytest

from tests.support import apps

PLANTED = "planted-value"


def test_the_timeline_tells_who_changed_what_and_gives_no_secret_away(lab, pawl):
    namespace = pawl.namespace
    objects = [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": PLANTED}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tuning"}, "data": {"page": "20", "token": "a"}},
    ]
    lab.kubectl("apply", "-n", namespace, "-f", "-", stdin="\n".join(map(json.dumps, objects)))
    lab.patch("configmap", "tuning", namespace, {"data": {"page": "0", "token": PLANTED}})
    pawl.config["secret_times"] = True
    done = pawl("changes", "-n", namespace, "--json")
    [edit] = [change for change in done.json["changes"] if change["fields"]]
    assert (edit["name"], edit["author"]) == ("tuning", "kubectl-patch")
    assert {"field": "data.page", "old": "20", "new": "0"} in edit["fields"]
    assert [change["name"] for change in done.json["changes"] if change["kind"] == "Secret"] == ["login"]
    assert (done.status, PLANTED in done.stdout) == (0, False)


@pytest.mark.skipif(not shutil.which("jq"), reason="the printed command needs jq")
def test_the_printed_command_edits_a_file_without_telling_the_rest_of_it(lab, pawl):
    file = f"password = {PLANTED}\npage = 0\n"
    apps.apply(lab, pawl.namespace, apps.configmap("tuning", ini=file))
    edit = ["--set", "key=ini", "--set", "old=page = 0", "--set", "new=page = 20"]
    done = pawl("act", "k8s.configmap_edit", "cm/tuning", "-n", pawl.namespace, *edit, "--dry-run", "--json")
    assert "password" not in done.stdout + done.stderr

    [command] = done.json["change"]["kubectl"]
    path = f"{lab.kubectl_path.parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"PATH": path, "KUBECONFIG": str(lab.kubeconfig), "KUBECACHEDIR": str(lab.directory / "kubectl")}
    subprocess.run(command, shell=True, env=settings, check=True, timeout=60)
    assert lab.get("configmap", "tuning", pawl.namespace)["data"] == {"ini": file.replace("= 0", "= 20")}


def test_history_keeps_apart_the_edits_of_any_kind_and_tells_pawls_own(lab, pawl):
    def kubectl(*words):
        lab.kubectl("-n", pawl.namespace, *words)

    def changes():
        return pawl("changes", "-n", pawl.namespace, "--json").json["changes"]

    apps.site_with_wrong_port(lab, pawl.namespace)
    kubectl("create", "role", "reader", "--verb=get", "--resource=pods")
    kubectl("create", "configmap", "tuning", "--from-literal=page=20")
    kubectl("create", "serviceaccount", "robot")
    run = pawl("run", "-n", pawl.namespace, "--yes", "--json")
    [attempt] = run.json["attempts"]
    assert (run.status, attempt["severity_before"], attempt["severity_after"]) == (0, 1, 0)
    kubectl("patch", "configmap", "tuning", "--field-manager=ada", "-p", '{"data": {"page": "0"}}')
    changes()
    kubectl("patch", "configmap", "tuning", "--field-manager=ben", "-p", '{"data": {"page": "1"}}')
    kubectl("label", "role", "reader", "team=a")
    kubectl("scale", "deployment", "site", "--replicas=0")
    kubectl("delete", "serviceaccount", "robot")

    told = [
        (each["name"], each["what"], each["author"], *((field["old"], field["new"]) for field in each["fields"]))
        for each in changes()
        if each["fields"] or each["between"]
    ]
    assert sorted(told, key=str) == [
        ("reader", "was changed", "kubectl-label", (None, "a")),
        ("robot", "was deleted", None),
        ("site", "was changed", "kubectl-patch", (7000, 7001)),
        ("site", "was changed", "pawl", (7001, 7000)),
        ("site", "was scaled", None, (1, 0)),  # Kubernetes names no manager for a scaling to zero.
        ("tuning", "was changed", "ada", ("20", "0")),
        ("tuning", "was changed", "ben", ("0", "1")),
    ]
    assert pawl("changes", "sa/robot", "-n", pawl.namespace, "--json").json["changes"][-1]["what"] == "was deleted"
