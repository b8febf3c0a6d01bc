"""The doctor's check of the forge, on real Gitea and on stand-ins for GitHub and GitLab."""

from types import SimpleNamespace

import pytest

from pawl.config import Config
from pawl.config.settings import GitRelease
from pawl.drills.gitops.gitea import git, gitea
from pawl.service.doctor.forge import check_forge
from tests.support.forges import TOKEN, stand_in
from tests.support.objects import resource
from tests.support.reconcilers import Reader, application


def checked(config, kube=None, **settings):
    checks = check_forge(Config(git=config.model_copy(update=settings)), kube, ["shop"])
    return [(check.status, check.detail) for check in checks if "PATH" not in check.detail]


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_it_tries_the_ca_the_token_and_each_project_that_deploys_a_workload(forge, tmp_path):
    with stand_in(forge, tmp_path) as server:
        server.commit({"README": ""})
        owner = application(web := resource("Deployment", "web"), source={"repoURL": server.repository})
        kube = SimpleNamespace(list_all=lambda kind, *_: Reader(web, owner).list_all(kind))
        assert [status for status, _ in checked(server.config)] == ["ok", "unchecked"]
        assert [status for status, _ in checked(server.config, kube)] == ["ok", "ok"]
        assert git(server.directory, "branch", "--format=%(refname:short)") == "main"
        server.injected = [("git-receive-pack", 403, b"", {})]
        status, detail = checked(server.config, kube)[1]
        assert (status, "cannot push to shop/deploy" in detail) == ("failed", True)
        [(status, detail)] = checked(server.config, kube, ca_file=None)
        assert (status, "certificate" in detail) == ("failed", True)
        (tmp_path / "token").write_text(f"{TOKEN}-expired")
        [(status, detail)] = checked(server.config, kube)
        assert (status, "does not accept `git.token`" in detail, TOKEN in detail) == ("failed", True, False)


@pytest.mark.parametrize(
    ("forge", "scopes", "injected", "status", "words"),
    [
        ("github", [], [], "unchecked", "does not say"),
        ("gitlab", [], [], "unchecked", "does not say"),
        ("gitlab", ["read_api", "write_repository"], [], "failed", "lacks the scope `api`"),
        ("gitlab", ["api"], [("deploy$", 200, {"can_create_merge_request_in": False}, {})], "failed", "may not open"),
    ],
)
def test_a_token_that_may_push_is_not_assumed_to_open_pull_requests(forge, scopes, injected, status, words, tmp_path):
    with stand_in(forge, tmp_path) as server:
        server.commit({"README": ""})
        server.scopes, server.injected = scopes, list(injected)
        releases = [GitRelease(name="web", namespace="shop", project="shop/deploy", chart=".")]
        found, detail = checked(server.config, releases=releases)[1]
        assert (found, words in detail) == (status, True)
        assert not [each for each in server.requests if each.startswith("POST /api")]


@pytest.mark.thorough
def test_gitea_refuses_a_project_that_takes_no_pull_requests_or_is_archived(tmp_path):
    with gitea(tmp_path) as real:
        real.project("web", {"README": ""})
        releases = [GitRelease(name="web", namespace="shop", project="shop/web", chart=".")]
        assert [status for status, _ in checked(real.config, releases=releases)] == ["ok", "ok"]
        assert [each["name"] for each in real.api("GET", "repos/shop/web/branches")] == ["main"]
        real.api("PATCH", "repos/shop/web", has_pull_requests=False)
        assert [status for status, _ in checked(real.config, releases=releases)] == ["ok", "failed"]
        real.api("PATCH", "repos/shop/web", has_pull_requests=True)
        real.api("PATCH", "repos/shop/web", archived=True)
        assert [status for status, _ in checked(real.config, releases=releases)] == ["ok", "failed"]
