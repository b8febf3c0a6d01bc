"""An episode: one task that Pawl carries through however often it is killed, and that is then judged."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.proof.checker import Verdict, Witness
from benchmarks.proof.crashes.ledgers import Checkpoint, empty_ledger, last_checkpoint, rows, was_resumed
from benchmarks.proof.crashes.scenarios import Scenario
from benchmarks.proof.launcher import Aim, Life, launch
from pawl.drills import shop
from pawl.drills.faults import FAULTS
from pawl.drills.lab import Lab, wait_until
from pawl.drills.shop.deployment import await_rollouts

# Only the dead holder's successor waits for the lease, so a short one is safe however slow the machine is.
TIMING = {"hold": 3, "deadline": 150, "lease": 1, "api_patience": 20, "config_propagation": 30}
NEEDS_A_PERSON = 3


@dataclass
class Episode:
    scenario: Scenario
    lives: list[Life] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    states: list[str] = field(default_factory=list)
    resumed: list[bool] = field(default_factory=list)
    """For each kill of an investigation that had a checkpoint, whether it was resumed from there."""
    problems: list[str] = field(default_factory=list)

    @property
    def kills(self) -> list[Life]:
        return [life for life in self.lives if life.killed]

    @property
    def story(self) -> str:
        return "\n".join(
            f"$ pawl {' '.join(life.arguments)}\n{life.output}"
            + (f"KILLED {'at' if life.at_boundary else 'after'} {life.crossed[-1]}" if life.killed else "")
            for life in self.lives
        )


@dataclass(frozen=True)
class Stage:
    """A namespace that holds the shop."""

    lab: Lab
    namespace: str
    directory: Path

    def play(self, scenario: Scenario, aims: Iterable[Aim], random: Random) -> Episode:
        """Plays one episode, killing each process where the next aim says.

        It ends when a process that had to finish the work survives.
        """
        episode = Episode(scenario)
        self._prepare(scenario)
        with empty_ledger() as url:
            with Witness(self.lab, self.namespace, [url], self._probe) as witness:
                checkpoints = self._live_and_die(episode, url, aims, random)
            episode.verdicts = witness.verdicts()
            episode.resumed = [was_resumed(url, checkpoint) for checkpoint in checkpoints]
            episode.states = [row["state"] for row in rows(url, "SELECT state FROM transactions ORDER BY opened_at")]
        episode.problems = self._problems(episode)
        return episode

    def _probe(self) -> float:
        return shop.probe(self.lab, self.namespace, requests=2)

    def _prepare(self, scenario: Scenario) -> None:
        await_rollouts(self.lab, self.namespace)
        wait_until(lambda: self._probe() == 1, "purchases to succeed")
        config: dict[str, Any] = {"lock_scope": "namespace", "timing": TIMING}
        config["writes"] = {"lease_namespace": self.namespace}
        if scenario.fault:
            # The last episode's failures must have left the SLO's window, or the new ones would seem to be fading.
            wait_until(lambda: shop.error_ratio(self.lab, self.namespace) == 0, "the SLO to be met")
            FAULTS[scenario.fault].inject(self.lab, self.namespace)
            config |= shop.pawl_config(self.lab, self.namespace)
        (self.directory / "pawl.yaml").write_text(json.dumps(config))

    def _live_and_die(self, episode: Episode, url: str, aims: Iterable[Aim], random: Random) -> list[Checkpoint]:
        environment = {
            "KUBECONFIG": str(self.lab.kubeconfig),
            "PAWL_CONFIG": str(self.directory / "pawl.yaml"),
            "PAWL_DATABASE_URL": url,
        }
        start = partial(launch, environment=environment, log=self.directory / "pawl.log")
        work, repairing = (
            [*episode.scenario.command, "-n", self.namespace, "--yes", "--allow", "guarded"],
            bool(episode.scenario.fault),
        )
        checkpoints, recovering = [], False
        for aim in aims:
            episode.lives.append(life := start(["recover"] if recovering else work, aim=aim))
            if not life.killed and not (repairing and recovering):
                break
            if life.killed and repairing and (checkpoint := last_checkpoint(url)):
                checkpoints.append(checkpoint)
            # `pawl run` recovers and carries on, with or without a `pawl recover` first. A killed `pawl act` does not.
            begun = bool(rows(url, "SELECT 1 FROM transactions"))
            recovering = begun and life.killed and (not repairing or random.random() < 1 / 4)
        return checkpoints

    def _problems(self, episode: Episode) -> list[str]:
        repairing, states = bool(episode.scenario.fault), episode.states
        leases = self.lab.read(f"/apis/coordination.k8s.io/v1/namespaces/{self.namespace}/leases")["items"]
        survivors = [life for life in episode.lives if not life.killed]
        found = {
            "a transaction was left open": "open" in states,
            "a Lease was left behind": bool(leases),
            "no transaction was opened": not states,
            "a process failed": any(life.status not in (0, NEEDS_A_PERSON) for life in survivors),
            "a process printed a traceback": any("Traceback" in life.output for life in episode.lives),
            "the investigation did not resume from its checkpoint": not all(episode.resumed),
            "the incident was not resolved": repairing and ("committed" not in states or survivors[-1].status != 0),
            "the harmful change was kept": not repairing and "committed" in states,
        }
        return [problem for problem, present in found.items() if present] + [
            f"{name} is {verdict.result}: {'; '.join(verdict.reasons)}"
            for name, verdict in episode.verdicts.items()
            if verdict.result != "pass"
        ]
