"""Repairs through real Gitea. Flux and Argo CD are stand-ins."""

import json
import secrets
import time
from pathlib import Path

import pytest

from pawl.cli.demo_gitops import repair_through_git
from pawl.cli.demo_script import Demo
from pawl.domain.diff import read
from pawl.drills.bench.fixture import Fixture
from pawl.drills.gitops.flux_stand_in import FluxStandIn
from pawl.drills.gitops.gitea import as_yaml, files_of, gitea
from pawl.drills.kinds.definitions import Definition, defined
from pawl.drills.lab import wait_until
from pawl.drills.lab.images import SHOP as IMAGE
from pawl.drills.shop.application import SHOP
from pawl.evidence.history import FLUX_PAUSE
from pawl.evidence.reconcilers import ARGO_TRACKING
from tests.support import apps
from tests.support.forges import TOKEN, stand_in
from tests.support.mcp_client import action, connected
from tests.support.objects import stamp
from tests.support.reconcilers import BAD, GOOD, URL

APPLICATION = Definition("argoproj.io/v1alpha1", "Application", "applications")
AUTOMATED = {"selfHeal": True, "prune": True}
FILE = "deployment-site.yaml"


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    with gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


class Team:
    """Deploys a site from Git, and then releases an image that does not exist."""

    def __init__(self, lab, pawl, forge):
        self.lab, self.pawl, self.forge, self.name = lab, pawl, forge, pawl.namespace
        self.fixture = Fixture(lab, SHOP, self.name, {})
        self.flux = FluxStandIn(self.fixture, forge)
        pawl.config["git"] = forge.config.model_dump(mode="json", exclude_none=True)
        pawl.config["timing"] |= {"forge_poll": 0.5, "controller_hold": 1, "lease": 30}

    def break_under_flux(self):
        self.flux.install([apps.workload()])
        apps.await_ready(self.lab, self.name, "deployment/site")
        self.flux.release(lambda: apps.break_image(self.lab, self.name))
        return self

    def break_under_argo(self, repository):
        """Returns the manifest that belongs in the repository."""
        lab, name = self.lab, self.name
        site = apps.workload(metadata={"annotations": {ARGO_TRACKING: f"{name}:apps/Deployment:{name}/site"}})
        apps.deploy(lab, name, site)
        apps.break_image(lab, name)
        site["spec"]["template"]["spec"]["containers"][0]["image"] = apps.MISSING_IMAGE
        defined(APPLICATION)(self.fixture)
        spec = {"source": {"repoURL": repository, "path": "."}, "syncPolicy": {"automated": AUTOMATED}}
        apps.apply(lab, name, APPLICATION.instance(name, spec))
        return site

    def break_a_cronjob(self):
        """It runs only when `run_cronjob` says so, and works only if MODE is 1."""
        main = {"name": "main", "image": IMAGE, "command": ["sh", "-c", "test $MODE = 1"]}
        pod = {"containers": [main | {"env": [{"name": "MODE", "value": "1"}]}], "restartPolicy": "Never"}
        spec = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"backoffLimit": 0, "template": {"spec": pod}}}}
        self.flux.install([{"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": spec}])
        self.run_cronjob("first", "Complete")
        assert self.pawl.run().json["outcome"] == "healthy"
        self.flux.release(lambda: self.lab.kubectl("set", "env", "cronjob/report", "MODE=2", "-n", self.name))
        self.run_cronjob("second", "Failed")
        return self

    def run_cronjob(self, name, ending):
        self.lab.kubectl("create", "job", name, "--from=cronjob/report", "-n", self.name)
        self.lab.kubectl("wait", f"--for=condition={ending}", f"job/{name}", "-n", self.name, "--timeout=50s")

    def api(self, path, method="GET", **fields):
        return self.forge.api(method, f"repos/shop/{self.name}/{path}", **fields)

    def merge(self):
        self.forge.merge(self.name, 1)
        self.forge.pull(self.name)

    def rewrite(self, old, new, file=FILE):
        return self.forge.push(
            self.name, {file: (self.forge.directory / self.name / file).read_text().replace(old, new)}
        )

    def update_application(self, **body):
        # Another test's definition may have no status subresource.
        path = f"{self.fixture.path_of(APPLICATION.resource)}/{self.name}"
        paths = [f"{path}/status", path] if "status" in body else [path]
        wait_until(lambda: any(self.lab.request(each, "PATCH", body=body).ok for each in paths), "the Application")

    @property
    def site(self):
        return self.lab.get("deployment", "site", self.name)

    @property
    def image(self):
        return self.site["spec"]["template"]["spec"]["containers"][0]["image"]

    @property
    def is_paused(self):
        return read(self.site, FLUX_PAUSE) == "disabled"

    @property
    def comments(self):
        return [each["body"] for each in self.api("issues/1/comments")]

    @property
    def status(self):
        return self.pawl("status", "--json").json


@pytest.fixture
def team(lab, pawl, forge):
    """Its Pawl may pause the sync."""
    return Team(lab, pawl, forge).break_under_flux()


@pytest.fixture
def cautious(team):
    team.pawl.config["git"]["pause"] = "never"
    return team


def ending(process):
    return process.json["outcome"], [each["stage"] for each in process.json["pull_requests"]]


def test_a_pull_request_is_approved_opened_once_and_judged_after_its_sync(lab, pawl, cautious):
    pawl.approval = []
    waiting = pawl.run().json
    assert (waiting["change"]["route"], cautious.api("pulls")) == ("pull_request", [])
    assert f"edits {FILE}" in waiting["change"]["warnings"][0]
    assert ending(pawl("approve", waiting["proposal"], "--json")) == ("awaiting_merge", ["open"])
    [pull] = cautious.api("pulls")
    assert waiting["causes"][0]["summary"] in pull["body"]
    cautious.merge()
    assert ending(pawl.run()) == ("awaiting_merge", ["merged"])
    cautious.forge.push(cautious.name, {"README.md": "A later commit."})
    cautious.flux.sync()
    judged = pawl.run()
    assert (judged.status, ending(judged), judged.json["incident"]) == (
        0,
        ("resolved", ["helped"]),
        waiting["incident"],
    )
    [comment] = cautious.comments
    assert ("recovered" in comment, cautious.image, len(cautious.api("pulls?state=all"))) == (True, IMAGE, 1)
    assert not apps.writes_by_pawl(lab, pawl.namespace)


@pytest.mark.thorough
def test_a_merge_that_does_not_help_gets_its_revert_and_a_call(pawl, cautious):
    pawl.config["timing"] |= {"rollout": 10}
    pawl.run()
    cautious.merge()
    cautious.rewrite("port: 7000", "port: 7001")
    cautious.flux.sync()
    judged = pawl.run()
    assert ending(judged) == ("escalated", ["no_gain"])
    [revert], [call] = cautious.api("pulls?state=open"), cautious.status["calls"]
    assert revert["html_url"] == judged.json["pull_requests"][0]["revert_url"]
    assert (revert["html_url"] in cautious.comments[0], revert["html_url"] in call["reason"]) == (True, True)
    cautious.forge.merge(cautious.name, 2)
    cautious.forge.pull(cautious.name)
    assert apps.MISSING_IMAGE in json.dumps(cautious.flux.manifests())


@pytest.mark.thorough
@pytest.mark.parametrize("stage", ["helped", "no_gain", "not_measured"])
def test_a_cronjobs_repair_is_judged_by_its_next_run(lab, pawl, forge, stage):
    team = Team(lab, pawl, forge)
    pawl.config["git"]["pause"] = "never"
    pawl.config["timing"]["config_propagation"] = 2
    team.break_a_cronjob()
    assert ending(pawl.run()) == ("awaiting_merge", ["open"])
    team.merge()
    if stage == "no_gain":
        team.rewrite("MODE = 1", "MODE = 3", "cronjob-report.yaml")
    team.flux.sync()
    for _ in range(2):
        waiting = pawl.run()
        assert (ending(waiting), team.comments, team.status["calls"]) == (("awaiting_merge", ["synced"]), [], [])
        assert "Pawl waits for a new run of cronjob/report" in waiting.json["reason"]
    if stage == "not_measured":
        pawl.config["timing"]["pull_request_expiry"] = 0.1
    else:
        team.run_cronjob("third", "Complete" if stage == "helped" else "Failed")
    assert ending(pawl.run()) == ("resolved" if stage == "helped" else "escalated", [stage])
    assert len(team.api("pulls?state=open")) == (stage == "no_gain")
    assert [call["state"] for call in team.status["calls"] if call["state"].startswith("pull request")] == (
        [] if stage == "helped" else [f"pull request {stage}"]
    )
    if stage == "not_measured":
        pawl.approval = []
        pawl.run()  # A wait that has run out is commented on at the next look.
    [comment] = team.comments
    assert ("for a new run of cronjob/report" in comment) == (stage == "not_measured")


@pytest.mark.thorough
def test_a_configmaps_repair_calls_a_person_to_restart_its_readers_and_is_judged_then(lab, pawl, forge):
    team, name = Team(lab, pawl, forge), pawl.namespace
    pawl.config["git"]["pause"] = "never"
    serve = ["sh", "-c", "exec python -m http.server $PORT"]
    site = apps.workload(command=serve, envFrom=[{"configMapRef": {"name": "site"}}])
    team.flux.install([apps.configmap("site", PORT="7001"), site])
    pawl.config["timing"] |= {"rollout": 5, "config_propagation": 2}
    wait_until(lambda: pawl.diagnose().json["symptoms"], "Pawl to see the pod that is not ready")
    assert ending(pawl.act("k8s.patch", "configmap/site", "data.PORT=7000")) == ("awaiting_merge", ["open"])
    team.merge()
    team.flux.sync()
    pawl.approval = []
    pawl.run()
    [call] = [call for call in team.status["calls"] if call["state"] == "pull request synced"]
    assert "Pawl waits for a restart of deployment/site" in call["reason"]
    lab.kubectl("rollout", "restart", "deployment/site", "-n", name)
    apps.await_ready(lab, name, "deployment/site")
    assert (ending(pawl.run()), len(team.api("pulls?state=all"))) == (("resolved", ["helped"]), 1)


@pytest.mark.thorough
def test_an_agent_is_told_where_in_git_a_change_belongs(lab, pawl, forge):
    team, name = Team(lab, pawl, forge), pawl.namespace
    del pawl.config["git"]
    team.break_under_argo(URL)
    scale = ("deployment/site", "-p", '{"spec": {"replicas": 2}}', "--field-manager=argocd-controller")
    lab.kubectl("patch", *scale, "-n", name)
    syncs = {GOOD: time.time() - 600, BAD: time.time() + 1}
    history = [{"revision": commit, "deployedAt": stamp(at)} for commit, at in syncs.items()]
    team.update_application(spec={"source": {"path": "apps/site"}})
    team.update_application(status={"history": history})
    revert = f"git revert -m 1 $(git rev-list --first-parent {GOOD[:12]}..{BAD[:12]} -- apps/site)"
    change = {"namespace": name, "actions": [action("k8s.scale", "deployment/site", replicas=3)]}
    with connected(pawl) as agent:
        refusal = agent.error("dry_run", **change)
        assert [fact for fact in (URL, "path apps/site", revert) if fact not in refusal] == []
        team.update_application(spec={"syncPolicy": None})
        [place] = agent("dry_run", **change)["change"]["git"]
        diagnosed = agent("diagnose", namespace=name)["causes"][0]["git"]
    assert (diagnosed["repository"], diagnosed["path"]) == (URL, "apps/site")
    facts = {"repository": URL, "path": "apps/site", "suspect": BAD, "last_good": GOOD, "revert": revert}
    assert {key: place[key] for key in facts} == facts


@pytest.mark.thorough
@pytest.mark.parametrize("stage", ["closed", "conflicting", "stale", "not_synced"])
def test_one_that_leads_nowhere_says_so(lab, pawl, serve, cautious, stage):
    pawl.config["timing"]["sync"] = 2
    incident = pawl.run().json["incident"]
    {
        "closed": lambda: cautious.api("pulls/1", "PATCH", state="closed"),
        "conflicting": lambda: cautious.rewrite(apps.MISSING_IMAGE, "localhost/never-built:3"),
        "stale": lambda: lab.kubectl("set", "image", "deployment/site", f"main={IMAGE}", "-n", pawl.namespace),
        "not_synced": cautious.merge,
    }[stage]()
    service = serve()
    service.until(lambda: cautious.comments, "the comment")
    assert [each["stage"] for each in service.get(f"incidents/{incident}")["pull_requests"]] == [stage]
    if stage == "stale":
        service.await_outcome(incident, "healthy")
    else:
        service.await_event("needs a person")
    assert len(cautious.api("pulls?state=all")) == 1


@pytest.mark.thorough
def test_the_service_keeps_an_approval_through_a_refused_push_and_a_crash(pawl, serve, cautious):
    cautious.api("branch_protections", "POST", rule_name="pawl/*")
    service = serve(watch=True)
    proposal = service.await_proposal()
    service.post(f"proposals/{proposal['id']}/approve")
    [call] = service.await_event("needs a person")
    assert "protected branch" in call["detail"]
    service.kill()
    cautious.api("branch_protections/pawl%2F*", "DELETE")
    service.start()
    service.await_event("pull request open")
    service.kill()
    # As if the process had died between the forge's answer and the ledger's commit.
    pawl.sql("UPDATE pull_requests SET status = %s", json.dumps({"proposal": proposal["id"], "stage": "opening"}))
    service.start()
    service.await_event("pull request open", 2)
    story = service.get(f"incidents/{proposal['incident']}")
    assert (story["outcome"], story["responder"]["kind"], story["calls"]) == ("awaiting_merge", "pull_request", [])
    cautious.merge()
    cautious.flux.sync()
    service.await_outcome(proposal["incident"], "resolved")
    assert (len(cautious.api("pulls?state=all")), len(service.items("proposals"))) == (1, 1)


@pytest.mark.thorough
def test_an_unreachable_forge_leaves_the_diff_and_says_why(pawl, team):
    pawl.config["git"]["token"] = {"env": "TOKEN"}
    run = pawl.run(TOKEN=(wrong := secrets.token_hex(20)))
    assert (ending(run), "does not accept `git.token`" in run.json["reason"]) == (("escalated", []), True)
    assert (bool(run.json["change"]["diff"]), wrong in run.stdout + run.stderr) == (True, False)


@pytest.mark.thorough
def test_a_pause_keeps_the_live_repair_until_the_merge_is_fetched(pawl, team):
    pawl.approval = ["--yes"]
    assert pawl("run", "-n", pawl.namespace, "--dry-run", "--json").json["change"]["risk"]["class"] == "guarded"
    pawl.approval += ["--allow", "guarded"]
    run = pawl.run()
    assert (ending(run), run.endings) == (("resolved", ["open"]), [("recovered", "committed")])
    assert "recovered: " in team.api("pulls/1")["body"]
    team.flux.sync()
    team.merge()
    assert (ending(pawl.run()), team.image, team.is_paused) == (("healthy", ["merged"]), IMAGE, True)
    team.flux.sync()
    assert (ending(pawl.run()), team.is_paused, team.comments) == (("healthy", ["merged"]), False, [])
    assert ending(pawl.run()) == ("healthy", ["merged"])
    team.flux.sync()
    assert ending(pawl.run()) == ("resolved", ["helped"])
    [comment] = team.comments
    assert "nothing got worse after the sync (symptom score" in comment
    assert (team.image, team.status["pull_requests"]) == (IMAGE, [])
    assert FLUX_PAUSE[-1] not in pawl("changes", "-n", pawl.namespace).stdout


@pytest.mark.thorough
def test_harm_from_the_sync_after_a_pause_gets_the_revert_and_a_call(pawl, team):
    pawl.config["timing"] |= {"rollout": 10}
    pawl.run()
    team.merge()
    team.rewrite("port: 7000", "port: 7001")
    team.flux.sync()
    pawl.run()
    team.flux.sync()
    pawl.approval = []
    assert ending(pawl.run())[1][:1] == ["no_gain"]
    assert "pull request no_gain" in [call["state"] for call in team.status["calls"]]
    assert team.api("pulls/2")["title"].startswith("Revert")


@pytest.mark.thorough
def test_a_pause_whose_merge_is_late_calls_a_person_and_ends_when_that_arrives(pawl, team):
    pawl.run()
    team.merge()
    pawl.run()
    pawl.config["timing"]["sync"] = 0.1
    pawl.run()
    [call] = team.status["calls"]
    assert (call["state"], team.is_paused) == ("pull request not_synced", True)
    assert "deployment/site is paused" in call["reason"]
    pawl.run()
    assert "still paused: deployment/site" in team.comments[0]
    pawl.config["timing"]["sync"] = 600
    team.flux.sync()
    assert (ending(pawl.run())[1], team.is_paused, team.status["calls"]) == (["merged"], False, [])


@pytest.mark.thorough
def test_a_further_fault_calls_a_person_while_the_pull_request_waits(lab, pawl, serve, cautious):
    pawl.run()
    service = serve()
    lab.kubectl("delete", "replicaset", "--all", "-n", pawl.namespace)
    [call] = service.await_event("needs a person")
    assert "waits for a person to merge it: meanwhile it has got worse: deployment/site" in call["detail"]


@pytest.mark.thorough
def test_a_refusal_by_the_forge_calls_a_person_and_an_outage_does_not(lab, pawl, tmp_path):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "x"}, "stringData": {"a": "planted-in-git"}}
    with stand_in("github", tmp_path) as github:
        team = Team(lab, pawl, github)
        site = team.break_under_argo(github.repository)
        container = site["spec"]["template"]["spec"]["containers"][0]
        container["image"] = container.pop("image")
        github.commit({FILE: as_yaml(site) + f"---\n{json.dumps(secret)}\n"})
        github.injected = [("POST /api", 502, b"", {})]
        assert (ending(pawl.run()), team.status["calls"]) == (("awaiting_merge", ["opening"]), [])
        github.injected = [("POST /api", 403, {"message": "Resource not accessible by integration"}, {})]
        pawl.run()
        [call] = team.status["calls"]
        assert "`git.token` lacks the right" in call["reason"]
        assert (ending(pawl.run()), team.status["calls"], len(github.pulls)) == (("awaiting_merge", ["open"]), [], 1)
    stored = str(pawl.sql("SELECT * FROM proposals"))
    assert ("+++ b/" in stored, "planted-in-git" in stored, TOKEN in stored) == (True, False, False)


@pytest.mark.thorough
def test_yes_alone_takes_the_pull_request_without_the_pause(pawl, team):
    pawl.approval = ["--yes"]
    assert (ending(pawl.run()), team.is_paused) == (("awaiting_merge", ["open"]), False)


@pytest.mark.thorough
def test_a_killed_repair_is_undone_with_its_pause(pawl, team):
    pawl.config["timing"] |= {"hold": 100, "lease": 5}
    pawl.start_run().until_it_says("then applied")
    pawl.kill_leftovers()
    assert team.is_paused
    pawl("recover")
    assert (team.is_paused, team.image, team.api("pulls")) == (False, apps.MISSING_IMAGE, [])


@pytest.mark.thorough
@pytest.mark.parametrize("lifted_by", ["undo", "hand"])
def test_a_pause_calls_a_person_until_it_is_lifted(lab, pawl, serve, team, lifted_by):
    incident = pawl.run().json["incident"]
    pawl.config["timing"]["pull_request_patience"] = 1
    service = serve()
    assert "deployment/site is paused" in service.await_event("needs a person")[0]["detail"]
    team.api("pulls/1", "PATCH", state="closed")
    service.await_event("pull request closed")
    assert ([call["state"] for call in team.status["calls"]], team.is_paused) == (["pull request closed"], True)
    if lifted_by == "undo":
        pawl("undo", incident)
    else:
        lab.kubectl("annotate", "deployment/site", f"{FLUX_PAUSE[-1]}-", "-n", pawl.namespace)
    service.until(lambda: not service.get("status")["pull_requests"], "the pause to end")
    assert (team.is_paused, team.image) == (False, apps.MISSING_IMAGE if lifted_by == "undo" else IMAGE)
    assert not [call for call in team.status["calls"] if call["state"].startswith("pull request")]


@pytest.mark.thorough
def test_an_application_is_paused_only_by_opt_in_and_without_a_parent(lab, pawl, forge):
    team, name = Team(lab, pawl, forge), pawl.namespace
    forge.project(name, files_of([team.break_under_argo(f"{forge.url}/shop/{name}.git")]))
    path = f"{team.fixture.path_of(APPLICATION.resource)}/{name}"

    def why_not():
        change = pawl("run", "-n", name, "--dry-run", "--json").json["change"]
        assert change["route"] == "pull_request"
        return " ".join(change["warnings"])

    assert "takes `git.pause: application`" in why_not()
    pawl.config["git"]["pause"] = "application"
    parent = {"apiVersion": "x.io/v1", "kind": "ApplicationSet", "name": "all", "uid": "1", "controller": True}
    lab.write("PATCH", path, {"metadata": {"ownerReferences": [parent]}})
    assert "the ApplicationSet all would lift a pause" in why_not()
    lab.write("PATCH", path, {"metadata": {"ownerReferences": None}})
    assert (ending(pawl.run()), lab.read(path)["spec"]["syncPolicy"]) == (("resolved", ["open"]), {})
    team.merge()
    sync = {"revision": forge.pull(name), "status": "Synced"}
    team.update_application(status={"sync": sync, "reconciledAt": "2026-01-01T00:00:00Z"})
    assert (ending(pawl.run())[1], lab.read(path)["spec"]["syncPolicy"]) == (["merged"], {"automated": AUTOMATED})
    team.update_application(status={"reconciledAt": "2026-01-01T00:00:01Z"})
    assert ending(pawl.run()) == ("resolved", ["helped"])


@pytest.mark.thorough
def test_the_demos_steps_with_a_site_in_place_of_the_shop(lab, pawl, forge, monkeypatch, capsys):
    for name, value in pawl.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(Demo, "purchases_succeed", lambda _: apps.site_answers(lab, pawl.namespace))
    apps.deploy(lab, pawl.namespace, *(manifests := [apps.workload(), apps.service()]))
    demo = Demo(lab, pawl.namespace, Path(pawl.write_config()), as_json=True)
    repair_through_git(demo, forge, manifests, lambda: apps.set_target_port(lab, pawl.namespace, 7001))
    shown = json.loads(capsys.readouterr().out)
    assert (shown["repair"]["outcome"], "recovered" in shown["comments"][0]) == ("resolved", True)
