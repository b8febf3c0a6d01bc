"""The presets of `k8s.patch` for a Service."""

from typing import Annotated

from pydantic import Field

from pawl.actions.action import ActionContext, Structured
from pawl.actions.steps import PatchAction
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json, Ref

Port = Annotated[int, Field(ge=1, le=65_535)]
PortName = Annotated[str, Field(pattern=r"^[a-z0-9-]{0,14}[a-z][a-z0-9-]{0,14}$")]


class ServicePortSet(PatchAction):
    """Set the target or the number of one of a Service's ports. `port` says which, by number or name."""

    action = "k8s.service_port_set"
    kinds = ("Service",)
    paths = ("spec.ports",)

    port: int | str | None = None
    target_port: Port | PortName | None = None
    new_port: Port | None = None

    def edit(self, service: Json, context: ActionContext) -> None:
        ports = service["spec"].get("ports", [])
        chosen = [
            port for port in ports if self.port is None or str(self.port) in (str(port["port"]), port.get("name"))
        ]
        if len(chosen) != 1:
            names = ", ".join(str(port.get("name") or port["port"]) for port in ports)
            raise UsageError(f"set port= to one of the ports of {Ref.of(service)}: {names}")
        chosen[0]["targetPort"] = self.target_port or chosen[0]["targetPort"]
        chosen[0]["port"] = self.new_port or chosen[0]["port"]


class ServiceSelectorSet(PatchAction):
    """Replace a Service's selector."""

    action = "k8s.service_selector_set"
    kinds = ("Service",)
    paths = ("spec.selector",)

    selector: Structured[dict[str, str]] = Field(min_length=1)

    def edit(self, service: Json, context: ActionContext) -> None:
        service["spec"]["selector"] = self.selector
