"""What an external agent is told about a cause. The cluster is a stand-in."""

import pytest

from pawl.domain.objects import Ref
from pawl.service.external_agents.evidence import _with_repairs
from tests.support.cases import cause
from tests.support.objects import NOW, service, stamp, written
from tests.support.reconcilers import URL, Reader, application

GOOD, BAD = "a" * 40, "b" * 40


@pytest.mark.parametrize(("last_writer", "suspect"), [("argocd-controller", BAD), ("kubectl-edit", "")])
def test_a_cause_has_its_place_in_git_and_blames_no_commit_for_an_edit_by_hand(last_writer, suspect):
    obj = written(service("index", (80, 80)), "argocd-controller", NOW - 60, ("spec", "selector"))
    written(obj, last_writer, NOW - 59, ("spec", "ports"))
    history = [{"revision": commit, "deployedAt": stamp(at)} for commit, at in ((GOOD, NOW - 600), (BAD, NOW - 50))]
    kube = Reader(application(obj, {"history": history}, source={"repoURL": URL, "path": "apps/index"}))
    blamed = cause(Ref.of(obj), "it is misrouted", 0.9, [], [])
    place = _with_repairs(kube, blamed, {Ref.of(obj): obj}).git
    assert (place.repository, place.path, place.suspect) == (URL, "apps/index", suspect)
    assert _with_repairs(kube, blamed, {}).git is None
