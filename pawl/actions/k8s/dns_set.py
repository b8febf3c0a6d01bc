from typing import Literal

from pawl.actions.action import Structured, assign
from pawl.actions.rollouts import POD_SPEC, TemplateAction
from pawl.domain.objects import Json


class DnsSet(TemplateAction):
    """Set the pods' DNS policy or configuration. null removes the configuration."""

    action = "k8s.dns_set"
    paths = (f"{POD_SPEC}.dnsPolicy", f"{POD_SPEC}.dnsConfig")

    policy: Literal["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"] | None = None
    config: Structured[Json | None] = None

    def edit(self, template: Json) -> None:
        if self.policy:
            template["spec"]["dnsPolicy"] = self.policy
        if "config" in self.model_fields_set:
            assign(template["spec"], {"dnsConfig": self.config or None})
