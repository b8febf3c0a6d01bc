"""A write as the risk table sees it: the object before and after, and the records of its earlier versions."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from pawl.actions.rollouts import container_paths
from pawl.domain.diff import Change, apply, read
from pawl.domain.objects import Json, dig
from pawl.domain.plans import Step, Write
from pawl.evidence.changes import changes_between, records_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import earlier_versions_of

TEMPLATE, JOB_TEMPLATE = ("spec", "template"), ("spec", "jobTemplate")
VARIABLE_DEPTH = len((*TEMPLATE, "spec", "containers", "[name]", "env", "[name]"))


@dataclass(frozen=True)
class WriteContext:
    """One write, with the namespace as the plan's earlier writes leave it."""

    evidence: Evidence
    step: Step
    write: Write

    @property
    def view(self) -> ClusterState:
        return self.evidence.view

    @property
    def source(self) -> Json | None:
        """The object that a new one is made from, as a rerun is from its Job."""
        return self.view.objects.get(self.step.call.target) if self.write.verb == "create" else None

    @cached_property
    def before(self) -> Json:
        """For a new object, its source, or else one that has only its name."""
        target, body = self.write.target, self.write.body
        if not body:
            return self.view.objects[target]
        metadata = {"name": target.name, "namespace": target.namespace}
        return self.source or {"apiVersion": body["apiVersion"], "kind": target.kind, "metadata": metadata}

    @cached_property
    def after(self) -> Json:
        return self.write.defaulted or self.write.body or apply(self.before, self.write.changes)

    @cached_property
    def versions(self) -> list[Json]:
        """The whole earlier versions of the target."""
        return [earlier.obj for earlier in earlier_versions_of(self.before, self.evidence.history)]

    @cached_property
    def records(self) -> list[Json]:
        return self.versions if self.write.body else records_of(self.evidence, self.before)

    def is_recorded(self, change: Change) -> bool:
        """Whether the change returns its field to a value that an earlier version had."""
        if change.path[0] == "data":
            return any(_goes_back(change, read(record, change.path)) for record in self.versions if "data" in record)
        change, records = in_template(change), [as_workload(record) for record in self.records]
        if change.path[:2] != TEMPLATE:
            return any(read(record, change.path) == change.new for record in self.versions)
        if change.path[2:4] == ("metadata", "annotations"):
            return any(read(record, change.path) == change.new for record in records)
        if change.new is not None and change.lies_within(container_paths("env[]")):
            # The variable counts as recorded at any position in the earlier version's list.
            variable = read(as_workload(self.after), change.path[:VARIABLE_DEPTH])
            if any(read(record, change.path[:VARIABLE_DEPTH]) == variable for record in records):
                return True
        # A manifest leaves out what the API server fills in, so values are not compared as they are written.
        return any(not any(_overlap(change, other) for other in rest) for rest in self._differences)

    @cached_property
    def _differences(self) -> list[list[Change]]:
        templates = [read(as_workload(record), TEMPLATE) for record in self.records]
        present = read(as_workload(self.after), TEMPLATE)
        return [changes_between(template, present) for template in templates if dig(template, "spec", "containers")]


def as_workload(obj: Json) -> Json:
    """A CronJob with its pod template where a workload has it. Any other object as it is."""
    return {**obj, "spec": spec} if (spec := dig(obj, *JOB_TEMPLATE, "spec")) else obj


def in_template(change: Change) -> Change:
    """A change to a CronJob's pod template, with the path that it has in `as_workload`."""
    is_within = change.path[:4] == (*JOB_TEMPLATE, *TEMPLATE)
    return change.model_copy(update={"path": change.path[2:]}) if is_within else change


def _overlap(one: Change, other: Change) -> bool:
    # `command` and `args` count as one field, since two recorded halves could combine into a new command line.
    paths = [tuple("command" if part == "args" else part for part in change.path) for change in (one, other)]
    return all(ours == theirs for ours, theirs in zip(*paths, strict=False))


def _goes_back(change: Change, recorded: object) -> bool:
    """Whether a change restores the recorded value, or only reverts some of the lines that differ from it."""
    if change.new == recorded:
        return True
    if not (isinstance(recorded, str) and change.old and change.new):
        return False
    old, new, then = (Counter(text.splitlines()) for text in (change.old, change.new, recorded))
    return old != new and new - old <= then - old and old - new <= old - then
