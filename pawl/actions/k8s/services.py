"""Actions that change a Service's ports or selector."""

from copy import deepcopy
from typing import Annotated

from pydantic import Field

from pawl.actions.action import ActionContext, BaseAction, Structured, patch
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Ref, dig
from pawl.domain.plans import Step
from pawl.evidence.history import earlier_versions_of

PROXY_SYNC = 3
"""Seconds for a change to a Service to reach every node's proxy."""
Port = Annotated[int, Field(ge=1, le=65_535)]
PortName = Annotated[str, Field(pattern=r"^[a-z0-9-]{0,14}[a-z][a-z0-9-]{0,14}$")]


class ServicePortSet(BaseAction):
    """Set the target or the number of one of a Service's ports. `port` says which, by number or name."""

    action = "k8s.service_port_set"
    kinds = ("Service",)
    paths = ("spec.ports",)

    port: int | str | None = None
    target_port: Port | PortName | None = None
    new_port: Port | None = None

    def step(self, context: ActionContext, target: Ref) -> Step:
        service = context.get(target)
        after = deepcopy(service)
        ports = after["spec"].get("ports", [])
        chosen = [
            port for port in ports if self.port is None or str(self.port) in (str(port["port"]), port.get("name"))
        ]
        if len(chosen) != 1:
            names = ", ".join(str(port.get("name") or port["port"]) for port in ports)
            raise UsageError(f"set port= to one of the ports of {target}: {names}")
        chosen[0]["targetPort"] = self.target_port or chosen[0]["targetPort"]
        chosen[0]["port"] = self.new_port or chosen[0]["port"]
        return self.step_without_rollout(context, target, patch(service, after), PROXY_SYNC)


class ServiceSelectorSet(BaseAction):
    """Replace a Service's selector."""

    action = "k8s.service_selector_set"
    kinds = ("Service",)
    paths = ("spec.selector",)

    selector: Structured[dict[str, str]] = Field(min_length=1)

    def step(self, context: ActionContext, target: Ref) -> Step:
        service = context.get(target)
        known = [
            service,
            *(earlier_version.obj for earlier_version in earlier_versions_of(service, context.evidence.history)),
        ]
        if not any(dig(each, "spec", "selector") for each in known):
            raise RefusedError(f"{target} has no selector, and giving it one would overwrite its endpoints for good")
        write = patch(service, {**service, "spec": {**service["spec"], "selector": self.selector}})
        return self.step_without_rollout(context, target, write, PROXY_SYNC)
