"""What binds an outside agent's plan. Its run is a single chosen change, like a person's, with none of their rights."""

from pawl.domain.plans import Plan, Preview
from pawl.governance.autonomy import only_observed
from pawl.sensing.evidence import Evidence
from pawl.transaction.baseline import take_baseline, why_futile
from pawl.transaction.site import Site


def objection_to(site: Site, namespace: str, plan: Plan) -> str | None:
    """Why an external agent's plan must not be proposed: a snooze, or `observe`. It needs no incident."""
    for snooze in site.ledger.snoozes.within(site.cluster, namespace):
        if snooze.incident is None or {*plan.targets} & {*snooze.targets}:
            return str(snooze)
    return only_observed(site.config.autonomy, namespace, plan)


def can_be_taken_back(change: Preview) -> bool:
    return not any(write.no_inverse or write.endangered for write in change.writes)


def is_futile(site: Site, evidence: Evidence, change: Preview) -> bool:
    """Whether no measurement could keep the change."""
    return bool(why_futile(take_baseline(site, evidence, change), site.config.timing))
