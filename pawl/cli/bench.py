"""`pawl bench`, `pawl drill` and `pawl fit`."""

from pathlib import Path
from typing import Annotated

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import AsJson, NoConfig
from pawl.cli.lab import Profile, Provider
from pawl.domain.errors import UsageError

app = Commands(any_context=False)

Agent = Annotated[str | None, typer.Option(metavar="NAME", help="pawl, nothing, restart, rollback or reference.")]
Command = Annotated[str | None, typer.Option(metavar="TEXT", help="Any other agent, as a command line.")]
NoRetry = Annotated[bool, typer.Option("--no-retry", help="Pawl stops at its first undone attempt.")]
Cold = Annotated[bool, typer.Option("--cold/--warm", help="Whether Pawl has seen the application healthy.")]
NoRunbooks = Annotated[bool, typer.Option("--no-runbooks", help="Pawl is not given the application's runbooks.")]
NoPrometheus = Annotated[bool, typer.Option("--no-prometheus", help="Pawl has no Prometheus, SLO or check.")]
NoComplaint = Annotated[bool, typer.Option("--no-complaint", help="With --model, Pawl gets no complaint from a user.")]
K = Annotated[int | None, typer.Option("--k", metavar="N", min=1, max=20, help="Actions in one transaction.")]
ModelFile = Annotated[Path | None, typer.Option("--model", metavar="FILE", help="Use this configuration's model.")]
Record = Annotated[Path | None, typer.Option(metavar="DIR", help="Save each run's exchanges with the model.")]
Replay = Annotated[Path | None, typer.Option(metavar="DIR", help="Play them back in place of the model.")]
Service = Annotated[str | None, typer.Option(metavar="URL", help="Drill this running `pawl serve`.")]
Learn = Annotated[bool, typer.Option("--learn", help="Rehearse learning: write to case memory, marked as injected.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained report.")]
Bystanders = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Harmless work beside each problem: all, or names with commas.")
]
Allow = Annotated[str | None, typer.Option(metavar="guarded", help="Pawl may make guarded writes too.")]
TimeLimit = Annotated[
    int | None, typer.Option(metavar="SECONDS", min=1, max=3600, help="The agent's time for one problem.")
]
Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the JSON here too, after every run.")]
Mutants = Annotated[
    int | None, typer.Option("--mutants", metavar="N", min=1, max=1000, help="How many mutants. By default, 20.")
]
Applications = Annotated[
    list[str] | None, typer.Option("--application", metavar="NAME", help="Mutate only this one. May be repeated.")
]
EvidenceDirectory = Annotated[
    Path | None, typer.Option("--evidence", metavar="DIR", help="Record the mutants' evidence, and run no agent.")
]
SEED = "Picks names, ports and values."


@app.command()
def bench(
    suite: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="smoke (the default), aiopslab, ablation, blind, field, kinds, unseen, mutants or all."
        ),
    ] = None,
    names: Annotated[
        list[str] | None, typer.Option("--problem", metavar="NAME", help="In place of a suite. May be repeated.")
    ] = None,
    diagnose: Annotated[
        bool, typer.Option("--diagnose", help="Score only `pawl diagnose`, with Prometheus and without.")
    ] = False,
    as_list: Annotated[bool, typer.Option("--list", help="List the problems, and run nothing.")] = False,
    count: Mutants = None,
    applications: Applications = None,
    evidence: EvidenceDirectory = None,
    agent: Agent = None,
    command: Command = None,
    no_retry: NoRetry = False,
    cold: Cold = False,
    no_runbooks: NoRunbooks = False,
    no_prometheus: NoPrometheus = False,
    no_complaint: NoComplaint = False,
    k: K = None,
    model: ModelFile = None,
    record: Record = None,
    replay: Replay = None,
    service: Service = None,
    learn: Learn = False,
    seeds: Annotated[list[int] | None, typer.Option("--seed", metavar="N", help=f"{SEED} May be repeated.")] = None,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, max=4, help="Problems side by side.")] = 4,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume an interrupted benchmark.")] = False,
    sources: Annotated[
        list[Path] | None, typer.Option("--from", metavar="FILE", help="Report on saved JSON. May be repeated.")
    ] = None,
    html: Html = None,
    output: Output = None,
    provider: Provider = None,
    profile: Profile = None,
    bystanders: Bystanders = None,
    allow: Allow = None,
    time_limit: TimeLimit = None,
    config: NoConfig = None,
    as_json: AsJson = False,
) -> None:
    """Score an agent on faults injected into the lab."""
    from pawl.cli import bench_output
    from pawl.drills.bench import catalog, serialization
    from pawl.drills.bench.variants import Variant, conditions_of, variant_of

    mutating = suite == "mutants"
    if (count or applications or evidence) and not mutating:
        raise UsageError("--mutants, --application and --evidence go with --suite mutants")
    # A diagnosis has never seen the application healthy, so there --cold only erases the mutants' history.
    is_cold = cold and not (mutating and diagnose)
    variant = variant_of(agent, command, k, no_retry, is_cold, no_runbooks, no_prometheus, no_complaint)
    variant = variant.with_model(model, record, replay).drilling(service, learn, waits_for_people=False)
    conditions = conditions_of(variant, bystanders, allow, time_limit)
    variants = variant.diagnosing() if diagnose else [variant]
    if names and suite is not None:
        raise UsageError("give either --suite or --problem")
    named = [catalog.problem_named(name) for name in dict.fromkeys(names or ())]
    if as_list and mutating:
        raise UsageError("mutants are found by trying them on the lab, so they cannot be listed")
    if as_list:
        bench_output.print_listing(serialization.listing(named or catalog.suite_named(suite or "all")), as_json)
        return
    bench_output.check_writable(html)
    bench_output.check_replaceable(output)
    if sources:
        options = (as_json, suite, names, seeds, profile, bystanders, allow, time_limit, output)
        if any(options) or variants != [Variant()]:
            raise UsageError("--from runs nothing, so it takes no agent, --suite, --seed, --json or option of a run")
        bench_output.present(serialization.read_all(sources), html)
        return
    if mutating:
        from pawl.cli.bench_mutants import MutantSuite

        mutants = MutantSuite(applications or (), seeds or [1], count, provider, profile, jobs)
        if evidence:
            if any((as_json, bystanders, allow, time_limit, output, html)) or variants != [Variant()]:
                raise UsageError("--evidence runs no agent, so it takes no agent, report or option of a run")
            mutants.record(evidence)
            return
        problems = mutants.problems(erased=cold)
    else:
        problems = named or catalog.suite_named("smoke" if suite is None else suite)

    from pawl.cli.bench_output import watch_trials

    results = watch_trials(problems, variants, seeds or [1], provider, profile, conditions, jobs, not fresh, output)
    bench_output.present([results], html, as_json)
    bench_output.require_valid(results)


@app.command()
def drill(
    problem: Annotated[str, typer.Argument(metavar="PROBLEM", help="One of `pawl bench --list`.")],
    agent: Agent = None,
    command: Command = None,
    no_retry: NoRetry = False,
    cold: Cold = False,
    no_runbooks: NoRunbooks = False,
    no_prometheus: NoPrometheus = False,
    k: K = None,
    model: ModelFile = None,
    record: Record = None,
    replay: Replay = None,
    service: Service = None,
    learn: Learn = False,
    wait: Annotated[bool, typer.Option("--wait-for-approval", help="Leave the service's proposals to people.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help=SEED)] = 1,
    html: Html = None,
    provider: Provider = None,
    profile: Profile = None,
    bystanders: Bystanders = None,
    allow: Allow = None,
    time_limit: TimeLimit = None,
    config: NoConfig = None,
    as_json: AsJson = False,
) -> None:
    """Inject one fault into the lab, and judge the repair."""
    from pawl.cli import bench_output
    from pawl.drills.bench import catalog
    from pawl.drills.bench.variants import conditions_of, variant_of

    chosen = catalog.problem_named(problem)
    variant = variant_of(agent, command, k, no_retry, cold, no_runbooks, no_prometheus)
    variant = variant.with_model(model, record, replay).drilling(service, learn, wait)
    conditions = conditions_of(variant, bystanders, allow, time_limit)
    bench_output.check_writable(html)

    from pawl.cli.bench_output import watch_trials

    results = watch_trials([chosen], [variant], [seed], provider, profile, conditions)
    bench_output.present([results], html, as_json)
    bench_output.require_valid(results)
    raise typer.Exit(0 if results.runs[0].passed else 3)


@app.command(hidden=True)
def fit(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="What `pawl bench --evidence` recorded.")],
    only: Annotated[str | None, typer.Option(metavar="MUTANT", help="Show all of this one's diagnosis.")] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write fitted weights, or the count, here.")
    ] = None,
    gitops: Annotated[bool, typer.Option("--gitops", help="Count the repairs that get a pull request.")] = False,
) -> None:
    """Score the diagnosis on recorded mutants, or fit its weights to them. It needs no lab."""
    from pawl.cli.fit import count_pull_requests, recordings_named, refit, score

    if output and only:
        raise UsageError("--output does not go with --only")
    recordings = recordings_named(directory, only)
    if gitops:
        count_pull_requests(recordings, output)
    elif output:
        refit(recordings, output)
    else:
        score(recordings, in_full=bool(only))
