from pydantic.alias_generators import to_camel

from pawl.actions.action import Structured, assign
from pawl.actions.rollouts import POD_SPEC, TemplateAction
from pawl.domain.objects import Json


class SchedulingSet(TemplateAction):
    """Replace the settings that decide where pods may run. null removes one."""

    action = "k8s.scheduling_set"
    paths = tuple(
        f"{POD_SPEC}.{field}"
        for field in ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "schedulerName")
    )

    node_selector: Structured[dict[str, str] | None] = None
    affinity: Structured[Json | None] = None
    tolerations: Structured[list[Json] | None] = None
    topology_spread_constraints: Structured[list[Json] | None] = None
    scheduler_name: str | None = None

    def edit(self, template: Json) -> None:
        assign(template["spec"], {to_camel(field): getattr(self, field) or None for field in self.model_fields_set})
