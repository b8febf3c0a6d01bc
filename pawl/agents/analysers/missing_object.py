"""A ConfigMap or Secret, or a key in one, without which pods cannot start."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.recreate import Recreate
from pawl.actions.k8s.source_set import SourceSet
from pawl.agents.case import Case, cause
from pawl.agents.likeness import is_a_typo, the_only
from pawl.agents.mending import lately_changed, naming, template_cause
from pawl.domain.objects import Json, Ref, name_of
from pawl.domain.plans import Cause
from pawl.sensing.ailments import Ailment

_OBJECT = re.compile(r'(configmap|secret) "([^"]+)" not found')
_KEY = re.compile(r"couldn't find key (\S+) in (ConfigMap|Secret) [^/]+/(\S+)")


def analyse_missing_object(case: Case) -> Iterator[Cause]:
    """Finds a missing ConfigMap or Secret, or a missing key in one, without which pods cannot start."""
    for workload in case.view.workloads:
        seen = set()
        for ailment in case.ailments(workload):
            if (found := _OBJECT.search(ailment.message)) and found[2] not in seen:
                seen.add(found[2])
                kind = "Secret" if found[1] == "secret" else "ConfigMap"
                yield from _missing_object(
                    case, workload, Ref(kind=kind, namespace=case.view.namespace, name=found[2]), ailment
                )
            elif (found := _KEY.search(ailment.message)) and found[1] not in seen:
                seen.add(found[1])
                holder = Ref(kind=found[2], namespace=case.view.namespace, name=found[3])
                yield from _missing_key(case, workload, holder, found[1], ailment)


def _missing_object(case: Case, workload: Json, missing: Ref, ailment: Ailment) -> Iterator[Cause]:
    view, ref, snapshot = case.view, Ref.of(workload), case.evidence.snapshot
    if missing in view.objects or (missing.kind == "Secret" and missing.name in (case.evidence.secret_times or {})):
        return  # The object exists by now, so the message is stale.
    recorded = snapshot is not None and snapshot.find(missing) is not None
    unread = [name_of(c) for c in view.all("ConfigMap") if not case.evidence.dependencies.consumers_of(name_of(c))]
    # One with a like name may hold another environment's settings, so only a typing mistake is corrected.
    mistyped = missing.kind == "ConfigMap" and not recorded
    meant = the_only(name for name in unread if mistyped and is_a_typo(missing.name, name))
    if meant or lately_changed(case, workload, naming(missing.name)):
        derived = [
            (f"point {ref} at configmap/{name}", SourceSet(kind="configmap", old=missing.name, new=name).on(ref))
            for name in filter(None, [meant])
        ]
        summary = f"{ref} refers to {missing}, which does not exist"
        yield template_cause(case, workload, summary, 0.9, [ailment], naming(missing.name), derived)
        return
    yield cause(
        missing,
        f"{missing} is missing, and the pods of {ref} cannot start without it",
        0.95,
        [ailment, recorded and "it is in the known-good snapshot, so it was deleted"],
        [(f"create {missing} again, from the known-good snapshot", Recreate().on(missing))] if recorded else [],
        next_step=f"Pawl has no copy of {missing}: restore it from its source",
        explains=[ref],
    )


def _missing_key(case: Case, workload: Json, holder: Ref, key: str, ailment: Ailment) -> Iterator[Cause]:
    ref = Ref.of(workload)
    if lately_changed(case, workload, naming(key)):
        summary = f"{ref} was changed to read the key {key}, which is missing from {holder}"
        yield template_cause(case, workload, summary, 0.9, [ailment], naming(key))
    elif holder.kind == "Secret":  # A ConfigMap's lost key is a changed value like any other.
        summary = f"the key {key} is missing from {holder}, and the pods of {ref} cannot start without it"
        yield cause(holder, summary, 0.95, [ailment], next_step=f"restore {key} from its source", explains=[ref])
