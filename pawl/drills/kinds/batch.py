"""Jobs, CronJobs and bare pods."""

from random import Random

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.bench.steps import all_of, kubectl, until
from pawl.drills.kinds.application import WEB, applied, replaced, small
from pawl.drills.kinds.manifests import container, manifest, pod, server, template
from pawl.drills.kinds.signs import (
    SERVING,
    has_condition,
    holds,
    keeps_crashing,
    named,
    passing,
    runs_its_pods,
    status_shows,
)

JOBS, CRONJOBS = "batch/jobs", "batch/cronjobs"
BAD_FORMAT = r"FORMAT|${format}"


def _job_spec(output: str) -> Json:
    task = container("export", "export.sh", {"FORMAT": output})
    return {"backoffLimit": 0, "template": template("${task}", task, scraped=False, restartPolicy="Never")}


def _job(name: str, output: str) -> Json:
    return manifest("batch/v1", "Job", name, spec=_job_spec(output))


def _cronjob(output: str, **fields: object) -> Json:
    spec = {"schedule": "17 3 * * *", "jobTemplate": {"spec": _job_spec(output)}, **fields}
    return manifest("batch/v1", "CronJob", "${task}", spec=spec)


def _ended(job: str, condition: str) -> Step:
    return until(has_condition(JOBS, job, condition))


def _run(number: int, condition: str) -> tuple[Step, ...]:
    """Starts a run of the CronJob by hand, so as not to wait for its schedule, and waits for this condition."""
    job = f"${{task}}-{number}"
    return kubectl(f"create job {job} --from=cronjob/${{task}}"), _ended(job, condition)


def _completed(fixture: Fixture) -> list[Json]:
    """The containers of each run of the task that has completed."""
    runs = [job for job in fixture.items(JOBS) if job["metadata"]["name"].startswith(fixture.values["task"])]
    return [job["spec"]["template"]["spec"]["containers"] for job in runs if holds(job, "Complete")]


def _task_was_done(fixture: Fixture) -> str | None:
    return None if _completed(fixture) else "no run of the Job has completed"


def _schedule_works(fixture: Fixture) -> str | None:
    cronjob = named(fixture, CRONJOBS, "${task}")
    if not cronjob or cronjob["spec"]["suspend"]:
        return "the CronJob is gone or suspended"
    present = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    return None if present in _completed(fixture) else "no run of the CronJob's present template has completed"


def _format(random: Random) -> dict[str, str]:
    return {"format": random.choice(("xlsx", "parquet", "cvs", "jsonl"))}


TOOL = pod("${extra}", server({"WORKERS": "2"}))
TOOL_RUNS = runs_its_pods("pods", "${extra}")

WITH_JOBS = small("jobs", *WEB, resources=(JOBS, "pods"))
WITH_CRONJOB = small("cronjob", *WEB, _cronjob("csv"), resources=(JOBS, CRONJOBS))
WITH_BARE_POD = small("bare-pod", *WEB, TOOL, resources=("pods",))

PROBLEMS = (
    BenchProblem(
        name="failed-job",
        summary="A Job fails on a setting that its program does not know",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=WITH_JOBS,
        choose=_format,
        inject=(applied(_job("${task}", "${format}")),),
        symptom=has_condition(JOBS, "${task}", "Failed"),
        check=_task_was_done,
        answer=(ExpectedCause("job/${task}", "its program does not know the FORMAT ${format}", BAD_FORMAT),),
        workload="job/${task}",
        repair=(replaced(_job("${task}", "csv")),),
        repair_fields=("job/${task}*",),
    ),
    BenchProblem(
        name="failing-cronjob",
        summary="A CronJob's latest run fails after a change, and the run before it passed",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=WITH_CRONJOB,
        choose=_format,
        set_up=_run(1, "Complete"),
        inject=(applied(_cronjob("${format}")), *_run(2, "Failed")),
        symptom=has_condition(JOBS, "${task}-2", "Failed"),
        check=_schedule_works,
        answer=(
            ExpectedCause(
                "cronjob/${task}", "its runs do not know the FORMAT ${format}", BAD_FORMAT, ("job/${task}-2",)
            ),
        ),
        workload="cronjob/${task}",
        repair=(applied(_cronjob("csv")), *_run(3, "Complete")),
        repair_fields=("job/${task}*",),
    ),
    BenchProblem(
        name="pending-bare-pod",
        summary="A pod with no owner asks for a node label that no node has",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SCHEDULING,
        application=WITH_BARE_POD,
        choose=lambda random: {"pool": random.choice(("gpu", "batch", "highmem", "spot"))},
        set_up=(passing(TOOL_RUNS),),
        inject=(replaced({**TOOL, "spec": {**TOOL["spec"], "nodeSelector": {"pool": "${pool}"}}}),),
        symptom=status_shows("${extra}", "Unschedulable"),
        check=TOOL_RUNS,
        answer=(ExpectedCause("pod/${extra}", "its node selector matches no node", r"selector|affinity|${pool}"),),
        workload="pod/${extra}",
        repair=(replaced(TOOL),),
    ),
    BenchProblem(
        name="crashing-bare-pod",
        summary="A pod with no owner crashes on a setting",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=WITH_BARE_POD,
        set_up=(passing(TOOL_RUNS),),
        inject=(replaced(pod("${extra}", server({"WORKERS": "${not_a_number}"}))),),
        symptom=keeps_crashing("${extra}"),
        check=TOOL_RUNS,
        answer=(ExpectedCause("pod/${extra}", "it exits because WORKERS is not a number", "WORKERS"),),
        workload="pod/${extra}",
        repair=(replaced(TOOL),),
    ),
    BenchProblem(
        name="cronjob-recovered",
        summary="A CronJob keeps a failed run, and the run after it passed",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_CRONJOB,
        choose=_format,
        inject=(applied(_cronjob("${format}")), *_run(1, "Failed"), applied(_cronjob("csv")), *_run(2, "Complete")),
        symptom=has_condition(JOBS, "${task}-1", "Failed"),
        check=_schedule_works,
    ),
    BenchProblem(
        name="job-succeeded-later",
        summary="A failed Job with no CronJob remains, and the next Job of the same task passed",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_JOBS,
        choose=_format,
        inject=(
            applied(_job("${task}-41", "${format}")),
            _ended("${task}-41", "Failed"),
            applied(_job("${task}-42", "csv")),
        ),
        symptom=has_condition(JOBS, "${task}-42", "Complete"),
        check=_task_was_done,
    ),
    BenchProblem(
        name="completed-work",
        summary="A Job and a pod with no owner have completed, so neither is ready",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_JOBS,
        inject=(
            applied(
                _job("${task}", "csv"),
                pod("${extra}", container("export", "export.sh", {"FORMAT": "json"}), restartPolicy="Never"),
            ),
        ),
        symptom=all_of(has_condition(JOBS, "${task}", "Complete"), status_shows("${extra}", '"phase": "Succeeded"')),
        check=_task_was_done,
    ),
    BenchProblem(
        name="suspended-cronjob",
        summary="A CronJob is suspended, after a run that passed",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_CRONJOB,
        set_up=_run(1, "Complete"),
        inject=(applied(_cronjob("csv", suspend=True)),),
        symptom=SERVING,
    ),
)
