"""Adds up the figures of a whole run."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from benchmarks.proof.crashes.episode import Episode


def summarise(episodes: list[Episode]) -> dict[str, Any]:
    kills = [(episode.scenario.name, life) for episode in episodes for life in episode.kills]
    placed = [(name, life.crossed[-1]) for name, life in kills if life.at_boundary]
    random = [life.crossed[-1] for _, life in kills if not life.at_boundary]
    resumed = [each for episode in episodes for each in episode.resumed]
    crossed = {(e.scenario.name, b) for e in episodes for life in e.lives for b in life.crossed if e.scenario.sweeps(b)}
    names = dict.fromkeys(name for episode in episodes for name in episode.verdicts)
    return {
        "kills": len(kills),
        "kills_at_boundaries": len(placed),
        "kills_at_random_moments": len(random),
        "changes_unaccounted_for": _failures(episodes, "accounted_for"),
        "changes_applied_twice": _failures(episodes, "applied_once"),
        "kills_of_a_checkpointed_investigation": len(resumed),
        "resumed_from_the_checkpoint": sum(resumed),
        "boundaries_crossed": len(crossed),
        "boundaries_killed_at": len(crossed & set(placed)),
        "episodes": len(episodes),
        "problems": [f"{episode.scenario.name}: {problem}" for episode in episodes for problem in episode.problems],
        "episodes_by_verdict": {name: _tally(e.verdicts[name].result for e in episodes) for name in names},
        "transactions_by_state": _tally(state for episode in episodes for state in episode.states),
        "kills_by_scenario": _tally(name for name, _ in kills),
        "kills_by_phase": _tally(life.crossed[-1].phase for _, life in kills),
        "random_kills_by_phase": _tally(boundary.phase for boundary in random),
        "kills_by_kind_of_boundary": _tally(f"{boundary.kind}, {boundary.side}" for _, boundary in placed),
        "kills_by_boundary": {
            scenario: _tally(str(boundary) for name, boundary in placed if name == scenario)
            for scenario in dict.fromkeys(name for name, _ in placed)
        },
    }


def _failures(episodes: list[Episode], name: str) -> int:
    return sum(finding.result == "fail" for episode in episodes for finding in episode.verdicts[name].findings)


def _tally(items: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(items).items()))
