"""Which alerts count. A pending one does not, and neither does a warning about objects that Pawl sees to be well."""

from pawl.domain.objects import WORKLOAD_KINDS, Json, controller_of, dig, epoch_seconds
from pawl.sensing.gauges import Gauge
from pawl.sensing.promql import Expression
from pawl.sensing.subjects import subject_of
from pawl.sensing.view import View
from pawl.sensing.workloads import status_of

JOB_MEMORY = 3600
"""Seconds for which a failed Job counts as a symptom. Its alert fires until someone deletes it."""


def is_firing(alert: Json) -> bool:
    return bool(alert.get("state", "firing") == "firing")


def is_from(alert: Json, gauge: Gauge) -> bool:
    """Whether this rule produced the alert. Rules may share a name and differ only in their labels."""
    return bool(alert["labels"]["alertname"] == gauge.alert_name and gauge.added.items() <= alert["labels"].items())


def series_labels(alert: Json, gauge: Gauge) -> dict[str, str]:
    """The alert's labels, without those that the rule fills in from a template."""
    return {name: value for name, value in alert["labels"].items() if name not in gauge.templated}


def why_no_symptom(alert: Json, gauge: Gauge, view: View) -> str | None:
    """Why a firing alert is not a symptom, or None if it is one.

    This only dismisses warnings based on kube-state-metrics. They repeat what Pawl reads for itself, and some are about
    headroom or the past.
    """
    labels = series_labels(alert, gauge)
    names = Expression(gauge.query).metric_names
    if labels.get("severity") != "warning" or not names or not all(name.startswith("kube_") for name in names):
        return None
    if job := labels.get("job_name"):
        return _why_job_is_over(job, alert, view)
    subject = subject_of(labels, view)
    if subject is None or subject.kind not in WORKLOAD_KINDS:
        return None
    status = status_of(view, view.objects[subject])
    return None if status.troubles or status.serving < status.wanted else f"all the pods of {subject} serve"


def _why_job_is_over(job: str, alert: Json, view: View) -> str | None:
    """Why a Job's failure no longer matters, or None if it does.

    It goes by the Job's pods, since Pawl may lack the right to list Jobs. A CronJob names each Job after itself and the
    scheduled time.
    """
    pods = [(owner["name"], pod) for pod in view.all("Pod") if (owner := controller_of(pod)) and owner["kind"] == "Job"]
    own = [pod for name, pod in pods if name == job]
    if any(dig(pod, "status", "phase") not in ("Succeeded", "Failed") for pod in own):
        return None
    cronjob, _, scheduled = job.rpartition("-")
    for name, pod in pods:
        later = scheduled.isdigit() and name.rpartition("-")[0] == cronjob and name > job
        if later and dig(pod, "status", "phase") == "Succeeded":
            return f"job/{name} has succeeded since"
    conditions = dig(view.find("Job", job), "status", "conditions", default=[])
    failed_at = [each.get("lastTransitionTime") for each in conditions if each["type"] == "Failed"]
    times = failed_at or [pod["metadata"]["creationTimestamp"] for pod in own] or [alert.get("activeAt")]
    is_old = all(at and view.taken_at - epoch_seconds(at) > JOB_MEMORY for at in times)
    return f"job/{job} last ran over an hour ago" if is_old else None
