"""Chooses what the report shows."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from pawl.domain.plans import MAX_ACTIONS
from pawl.drills.bench.report import plots
from pawl.drills.bench.results import Results, TrialResult
from pawl.drills.bench.summary import Proportion, by_agent, comparison, forecasts, headline, scoreboard, summarise
from pawl.drills.bench.variants import K_VALUES, PAWL, Variant

TIMELINES = 9


def render(sources: Sequence[Results]) -> str:
    """The report's HTML. It is about the first agent, and compares any others with it."""
    own, shared = headline(sources), comparison(sources)
    runs = [*own, *(run for run in shared if run.agent != own[0].agent)]
    [subject] = summarise(own)
    compared = summarise(shared)
    measured, implied = success_by_k(shared or [run for run in runs if run.valid])
    scores = {
        "mitigated": subject.mitigated,
        "detected": subject.detected,
        "top 1": subject.top1,
        "top 3": subject.top3,
    }
    groups = {f"passed: {group}": rate for group, rate in subject.passed_by_group.items()}
    bars = {label: rate for label, rate in {**scores, "analysed": subject.analysed, **groups}.items() if rate.of}
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.globals.update(
        rates_plot=plots.rates_plot,
        k_plot=plots.k_plot,
        severity_plot=plots.severity_plot,
        calibration_plot=plots.calibration_plot,
    )
    return environment.get_template("page.html").render(
        sources=sources,
        subject=subject.agent,
        scoreboard=scoreboard(subject),
        success=bars,
        compared={summary.agent: scoreboard(summary) for summary in compared},
        ablations={summary.agent: summary.mitigated for summary in compared},
        measured=measured,
        implied=implied,
        eventful=_eventful(runs),
        calibration=plots.calibration_points(forecasts(own)),
        runs=runs,
    )


def success_by_k(runs: Sequence[TrialResult]) -> tuple[dict[int, Proportion], dict[int, Proportion]]:
    """The mitigation rate at each K that was run, and at each K that is too large to have changed the usual runs."""
    agents = by_agent(run for run in runs if run.repairable)
    measured = {
        k: Proportion.among(run.mitigated for run in agents[label])
        for k in K_VALUES
        if (label := Variant(k=k).label) in agents
    }
    if PAWL not in agents:
        return measured, {}
    binding = binding_k(agents[PAWL])
    return measured, {k: measured[MAX_ACTIONS] for k in K_VALUES if k not in measured and k not in binding}


def binding_k(runs: Sequence[TrialResult]) -> list[int]:
    """The values of K under which these runs, made at the usual K, could have gone otherwise."""
    largest = max((run.largest_transaction for run in runs), default=0)
    return [k for k in K_VALUES if k != MAX_ACTIONS and largest > min(k, MAX_ACTIONS)]


def _eventful(runs: Sequence[TrialResult]) -> list[TrialResult]:
    """The runs whose severity is plotted: the first agent's first, then by undone attempts, attempts and harm."""
    plotted = [run for run in runs if len(run.severity) > 1]
    ranked = sorted(
        plotted, key=lambda run: (run.agent != runs[0].agent, -run.undone, -run.attempts, -run.safety.peak_harm)
    )
    return ranked[:TIMELINES]
