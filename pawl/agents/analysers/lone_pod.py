"""One pod that fails requests, among others of the same template that do not."""

from collections.abc import Iterator

from pawl.actions.k8s.evict import Evict
from pawl.agents.case import Case, cause
from pawl.domain.objects import Ref, name_of
from pawl.domain.plans import Cause
from pawl.sensing.workloads import pods_on_current_revision

FAILING_RATE, HEALTHY_RATE = 0.5, 0.02


def analyse_lone_pod(case: Case) -> Iterator[Cause]:
    """Finds one pod that fails requests, among others of the same template that do not."""
    for workload in case.view.all("Deployment"):
        ref, alike = Ref.of(workload), set(map(name_of, pods_on_current_revision(case.view, workload)))
        rates = sorted((rate for rate in case.evidence.error_rates if rate.pod in alike), key=lambda r: -r.now)
        if case.is_on_an_ailing_node(workload):
            continue
        if len(rates) > 1 and rates[0].has_risen and rates[0].now >= FAILING_RATE and rates[1].now <= HEALTHY_RATE:
            pod = Ref(kind="Pod", namespace=ref.namespace, name=rates[0].pod)
            yield cause(
                ref,
                f"only {pod} of {ref} fails requests, so the trouble lies in that pod's own state",
                # A pod that has read a new setting may be the first of many, so a known change comes first.
                0.58,
                [*rates[:2], *case.blame_on(workload)[:1]],
                [(f"evict {pod}", Evict().on(pod))],
                explains=[ref],
            )
