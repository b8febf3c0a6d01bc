"""A seeded slice of the crash benchmark."""

import json
from functools import partial
from itertools import chain, repeat
from random import Random

import pytest

from benchmarks.proof import sabotage
from benchmarks.proof.crashes.aims import at_random, either
from benchmarks.proof.crashes.episode import Stage
from benchmarks.proof.crashes.ledgers import last_checkpoint, was_resumed
from benchmarks.proof.crashes.scenarios import HARM, REPAIR, TWO_WRITES
from benchmarks.proof.launcher import launch, spare

SEED = 1


def at(phase, side, operation):
    def aim(boundary):
        here = (boundary.phase, boundary.side) == (phase, side) and boundary.operation.startswith(operation)
        return 0 if here else None

    return aim


@pytest.fixture
def play(lab, shop_namespace, tmp_path):
    def play_episode(scenario, *aims):
        episode = Stage(lab, shop_namespace, tmp_path).play(scenario, chain(aims, repeat(spare)), Random(SEED))
        assert episode.problems == [], episode.story
        assert len(episode.kills) == len(aims), episode.story
        return episode

    return play_episode


def test_a_repair_resumes_from_its_checkpoint_after_each_kill(play):
    episode = play(
        REPAIR,
        at("diagnose", "after", "insert incidents"),
        at("approve", "before", "checkpoint"),
        at("execute", "after", "pawl PATCH"),
        at("recovery", "after", "pawl-undo PATCH"),
        at("commit", "after", "insert transactions"),
    )
    assert episode.resumed == [True] * 5
    assert episode.states == ["undone", "committed"]


@pytest.mark.thorough
def test_a_harmful_change_is_gone_however_its_writer_and_its_recovery_die(play):
    never_sent = play(
        HARM,
        at("execute", "after", "insert journal"),
        at("recovery", "after", "pawl-fence PATCH"),
    )
    assert never_sent.states == ["not_applied"]

    half_undone = play(
        TWO_WRITES,
        at("undo", "after", "pawl-undo PATCH configmaps"),
        at("recovery", "during", "pawl-undo PATCH deployments"),
    )
    assert half_undone.states in (["undone"], ["undone_degraded"])

    random = Random(SEED)
    # However fast the machine, each process dies before it can finish.
    at_the_latest = {phase: at(phase, "before", "pawl-lease DELETE") for phase in ("undo", "recovery")}
    play(HARM, *(either(backstop, at_random(random, (phase,))) for phase, backstop in at_the_latest.items()))


def test_an_investigation_that_starts_over_does_not_count_as_resumed(lab, namespace, database_url, tmp_path):
    lab.kubectl("create", "deployment", "web", "-n", namespace, f"--image={lab.image}-never-built")
    config = tmp_path / "pawl.yaml"
    config.write_text(json.dumps({"timing": {"lease": 1}}))
    environment = {"KUBECONFIG": str(lab.kubeconfig), "PAWL_DATABASE_URL": database_url, "PAWL_CONFIG": str(config)}
    run = partial(launch, ["run", "-n", namespace], environment, tmp_path / "pawl.log")

    assert run(at("mitigate", "after", "checkpoint")).killed
    checkpoint = last_checkpoint(database_url)
    assert run(tamper=sabotage.remove_the_checkpoints).status == 3
    assert not was_resumed(database_url, checkpoint)
