"""Pods that fail since a controller or a chart restarted them for a changed Secret."""

import re
from collections.abc import Iterator

from pawl.agents.case import Case, cause
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.risk import secrets_of
from pawl.sensing.templates import digests_changed
from pawl.sensing.workloads import revisions_of


def analyse_reloaded_secret(case: Case) -> Iterator[Cause]:
    """Finds pods that fail since a controller or a chart restarted them for a changed Secret."""
    for workload in filter(case.is_hurt, case.view.workloads):
        ref, revisions = Ref.of(workload), revisions_of(case.view, workload)
        if len(revisions) < 2 or not case.is_timely(revisions[0].created_at):
            continue
        secrets = sorted(secrets_of(workload))
        for digest in digests_changed(revisions[1].template, revisions[0].template):
            named = [name for name in secrets if f"_{_as_a_variable(name)}_" in f"_{_as_a_variable(digest)}_"]
            meant = sorted(named, key=len)[-1:] or secrets
            if "secret" in digest.lower() and len(meant) == 1:
                secret = Ref(kind="Secret", namespace=ref.namespace, name=meant[0])
                yield cause(
                    secret,
                    f"{secret} was changed, and the pods of {ref} fail since they were restarted for it",
                    0.7,
                    [f"its digest {digest} changed in revision {revisions[0].number}", *case.ailments(workload)[:1]],
                    next_step=f"Pawl reads no Secret: compare {secret} with its earlier version",
                    explains=[ref],
                )


def _as_a_variable(name: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", name.upper())
