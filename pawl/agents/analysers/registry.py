"""The analysers that a diagnosis runs."""

import traceback
from collections.abc import Callable, Iterator

from pawl.agents.analysers.access import analyse_access
from pawl.agents.analysers.broken_references import analyse_broken_references
from pawl.agents.analysers.containers import analyse_throttling
from pawl.agents.analysers.failing_objects import analyse_failing_objects
from pawl.agents.analysers.leftover_pods import analyse_leftover_pods
from pawl.agents.analysers.network_policy import analyse_network_policy
from pawl.agents.analysers.own_words import analyse_own_words
from pawl.agents.analysers.recorded_changes import analyse_recorded_changes
from pawl.agents.analysers.replicas import analyse_ready_pods, analyse_scaled_to_zero
from pawl.agents.analysers.runbooks import analyse_runbooks
from pawl.agents.analysers.scheduling import analyse_nodes
from pawl.agents.analysers.services import analyse_services
from pawl.agents.analysers.statements import analyse_statements
from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause

ANALYSERS: dict[str, Callable[[DiagnosisContext], Iterator[Candidate]]] = {
    "recorded_changes": analyse_recorded_changes,
    "broken_references": analyse_broken_references,
    "services": analyse_services,
    "statements": analyse_statements,
    "own_words": analyse_own_words,
    "access": analyse_access,
    "throttling": analyse_throttling,
    "network_policy": analyse_network_policy,
    "nodes": analyse_nodes,
    "runbooks": analyse_runbooks,
    "scaled_to_zero": analyse_scaled_to_zero,
    "leftover_pods": analyse_leftover_pods,
    "ready_pods": analyse_ready_pods,
    "failing_objects": analyse_failing_objects,
}
"""Every analyser, by the name under which a failure of its own is reported."""
A_BUG = "this is a bug in Pawl: please report it"


def run_analysers(context: DiagnosisContext) -> tuple[list[Candidate], list[Cause]]:
    """The candidates of all analysers, and a notice for each one that failed on an unexpected object."""
    candidates, notices = list[Candidate](), []
    for name, analyse in ANALYSERS.items():
        try:
            candidates.extend(analyse(context))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # The error's own text may quote a credential.
            what = f"pawl.agents.analysers.{name} failed with {type(error).__name__}, so a cause may be missing here"
            where = traceback.extract_tb(error.__traceback__)[-1]
            place, namespace = f"at line {where.lineno} of {where.name}", context.view.namespace
            notice = Candidate(Ref(kind="Namespace", name=namespace), what, Finding.FAILURE, [place], next_step=A_BUG)
            notices.append(notice.as_cause(0))
    return candidates, notices
