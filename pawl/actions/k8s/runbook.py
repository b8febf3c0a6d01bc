"""The action that runs a configured runbook as a Job."""

import json

from pawl import config
from pawl.actions.action import ActionContext, BaseAction
from pawl.domain.errors import UsageError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, name_of
from pawl.domain.plans import RunbookJobs, Step, Write
from pawl.evidence.runs import RUNBOOK_LABEL

POD = "{{pod}}"
KEPT_FOR = 86_400
"""Seconds for which a finished Job, and so its log, stays."""
SCHEDULING_TIME = 15
"""Seconds allowed for the Job's pod to be scheduled."""


class Runbook(BaseAction):
    """Run a repair that the configuration declares for this workload. `pod` says which of its pods it is for."""

    action = "k8s.runbook"
    kinds = WORKLOAD_KINDS
    paths = ()

    name: str
    pod: str | None = None

    def step(self, context: ActionContext, target: Ref) -> Step:
        workload = context.get(target)
        declared = {runbook.name: runbook for runbook in context.evidence.runbooks if runbook.workload == target}
        if self.name not in declared:
            raise UsageError(f"{target} has no such runbook (it has: {', '.join(declared) or 'none'})")
        runbook, pods = declared[self.name], sorted(map(name_of, context.view.pods_of(workload)))
        if (is_for_one_pod(runbook) or self.pod) and self.pod not in pods:
            raise UsageError(f"set pod= to one of: {', '.join(pods)}")
        jobs = RunbookJobs(forward=self._job(runbook, runbook.forward), inverse=self._job(runbook, runbook.inverse))
        write = Write(verb="run", target=target, uid=workload["metadata"]["uid"], jobs=jobs)
        # Repairing a pod may let a stuck rollout continue, and its dip in ready pods must not count as harm.
        return context.step_without_rollout(self.on(target), write, runbook.takes_effect_in).model_copy(
            update={"rollouts": [target]}
        )

    def _job(self, runbook: config.RunbookConfig, command: list[str]) -> Json:
        # A pod's name has only letters, digits, dots and dashes, so it stays one word in JSON and in a shell.
        template, words = json.loads(json.dumps([runbook.template, command]).replace(POD, self.pod or ""))
        template["spec"]["containers"][0] |= {"command": words, "args": []}
        # A pod that reaches its own deadline stays, and shows whether it ever ran. The Job's deadline removes it.
        template["spec"] |= {"restartPolicy": "Never", "activeDeadlineSeconds": runbook.timeout}
        labels = {RUNBOOK_LABEL: runbook.name}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"generateName": f"{runbook.name[:50]}-", "namespace": runbook.namespace, "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": runbook.timeout + SCHEDULING_TIME,
                "ttlSecondsAfterFinished": KEPT_FOR,
                "template": template,
            },
        }


def is_for_one_pod(runbook: config.RunbookConfig) -> bool:
    return POD in json.dumps([runbook.template, runbook.forward, runbook.inverse])
