import json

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
