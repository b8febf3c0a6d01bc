"""The presets of `k8s.patch` for a pod template: image, command, variables, probes, resources, DNS and more."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

from pydantic import Field
from pydantic.alias_generators import to_camel

from pawl.actions.action import ActionContext, Structured, assign
from pawl.actions.rollouts import POD_SPEC, container_paths
from pawl.actions.steps import PatchAction
from pawl.domain.errors import UsageError
from pawl.domain.objects import WORKLOAD_KINDS, Json, containers_of, dicts_in
from pawl.domain.privileges import HOST_NAMESPACES
from pawl.tools.kube.resources import NAME_PATTERN

IMAGE_PATTERN = r"^[a-zA-Z0-9][-a-zA-Z0-9_./:@]*$"


class TemplateAction(PatchAction):
    kinds: ClassVar[tuple[str, ...]] = WORKLOAD_KINDS

    @abstractmethod
    def edit_template(self, template: Json) -> None: ...

    def edit(self, obj: Json, context: ActionContext) -> None:
        self.edit_template(obj["spec"]["template"])


class ContainerAction(TemplateAction):
    container: str | None = None

    @abstractmethod
    def edit_container(self, container: Json) -> None: ...

    def edit_template(self, template: Json) -> None:
        everyone = {container["name"]: container for container in containers_of(template["spec"])}
        main = template["spec"]["containers"]
        name = self.container or (main[0]["name"] if len(main) == 1 else None)
        if name not in everyone:
            raise UsageError(f"set container= to one of: {', '.join(everyone)}")
        self.edit_container(everyone[name])


class ImageSet(ContainerAction):
    """Set a container's image."""

    action = "k8s.image_set"
    paths = container_paths("image")

    image: str = Field(pattern=IMAGE_PATTERN, max_length=512)

    def edit_container(self, container: Json) -> None:
        container["image"] = self.image


class CommandSet(ContainerAction):
    """Set a container's command or arguments to ones known here, or mend a dead address in them. null removes them."""

    action = "k8s.command_set"
    paths = container_paths("command", "args")

    command: Structured[list[str] | None] = None
    args: Structured[list[str] | None] = None

    def edit_container(self, container: Json) -> None:
        assign(container, {field: getattr(self, field) or None for field in self.model_fields_set - {"container"}})


class EnvSet(ContainerAction):
    """Set one environment variable of a container. Without a value, remove it."""

    action = "k8s.env_set"
    paths = container_paths("env")

    name: str = Field(pattern=r"^[-._:\[\]a-zA-Z0-9]{1,253}$")
    value: str | None = None

    def edit_container(self, container: Json) -> None:
        variables = container.get("env", [])
        # The server stores an empty value as no value.
        new = [] if self.value is None else [{"name": self.name, **({"value": self.value} if self.value else {})}]
        place = next((i for i, variable in enumerate(variables) if variable["name"] == self.name), len(variables))
        later = [variable for variable in variables[place:] if variable["name"] != self.name]
        assign(container, {"env": [*variables[:place], *new, *later] or None})


class ProbeSet(ContainerAction):
    """Replace one of a container's probes. null removes it."""

    action = "k8s.probe_set"
    paths = container_paths("readinessProbe", "livenessProbe", "startupProbe")

    probe: Literal["readiness", "liveness", "startup"]
    spec: Structured[Json | None]

    def edit_container(self, container: Json) -> None:
        assign(container, {f"{self.probe}Probe": self.spec or None})


Quantity = Annotated[str, Field(pattern=r"^(\d+(\.\d+)?(m|k|[MGTPE]|[KMGTPE]i|[eE]\d+)?|none)$")]


class ResourcesSet(ContainerAction):
    """Set a container's requests and limits. `none` removes one."""

    action = "k8s.resources_set"
    paths = container_paths("resources")

    cpu_request: Quantity | None = None
    cpu_limit: Quantity | None = None
    memory_request: Quantity | None = None
    memory_limit: Quantity | None = None

    def edit_container(self, container: Json) -> None:
        resources = container.setdefault("resources", {})
        for field, quantity in self.model_dump(exclude_none=True, exclude={"container"}).items():
            resource, bound = field.split("_")
            amounts = resources.get(f"{bound}s", {})
            assign(amounts, {resource: None if quantity == "none" else quantity})
            assign(resources, {f"{bound}s": amounts or None})


class DnsSet(TemplateAction):
    """Set the pods' DNS policy or configuration. null removes the configuration."""

    action = "k8s.dns_set"
    paths = (f"{POD_SPEC}.dnsPolicy", f"{POD_SPEC}.dnsConfig")

    policy: Literal["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"] | None = None
    config: Structured[Json | None] = None

    def edit_template(self, template: Json) -> None:
        if self.policy:
            template["spec"]["dnsPolicy"] = self.policy
        if "config" in self.model_fields_set:
            assign(template["spec"], {"dnsConfig": self.config or None})


class DropPrivileges(TemplateAction):
    """Take from pods the host's namespaces and ports, privileged mode and added capabilities."""

    action = "k8s.drop_privileges"
    paths = (*(f"{POD_SPEC}.{field}" for field in HOST_NAMESPACES), *container_paths("securityContext", "ports"))

    def edit_template(self, template: Json) -> None:
        assign(template["spec"], dict.fromkeys(HOST_NAMESPACES))
        for container in containers_of(template["spec"]):
            context = container.get("securityContext", {})
            context.pop("privileged", None)
            context.get("capabilities", {}).pop("add", None)
            for port in container.get("ports", []):
                port.pop("hostPort", None)


INJECTION_FIELDS = {"service_links": "enableServiceLinks", "account_token": "automountServiceAccountToken"}


class InjectionSet(TemplateAction):
    """Say whether pods are given a variable for each Service, and the token of their own service account."""

    action = "k8s.injection_set"
    paths = tuple(f"{POD_SPEC}.{field}" for field in INJECTION_FIELDS.values())

    service_links: bool | None = None
    account_token: bool | None = None

    def edit_template(self, template: Json) -> None:
        assign(template["spec"], {INJECTION_FIELDS[name]: getattr(self, name) for name in self.model_fields_set})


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

    def edit_template(self, template: Json) -> None:
        assign(template["spec"], {to_camel(field): getattr(self, field) or None for field in self.model_fields_set})


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
SOURCE_FIELDS = {
    "claim": {"persistentVolumeClaim": "claimName"},
    "configmap": {"configMap": "name", "configMapRef": "name", "configMapKeyRef": "name"},
}


class SourceSet(TemplateAction):
    """Point the pods at another ConfigMap or volume claim, wherever they name the old one."""

    action = "k8s.source_set"
    paths = (f"{POD_SPEC}.volumes", *container_paths("env", "envFrom"))

    kind: Literal["claim", "configmap"]
    old: Name
    new: Name

    def edit_template(self, template: Json) -> None:
        fields = SOURCE_FIELDS[self.kind].items()
        named = [(node[key], field) for node in dicts_in(template["spec"]) for key, field in fields if key in node]
        matching = [(reference, field) for reference, field in named if reference.get(field) == self.old]
        if not matching:
            raise UsageError(f"the pods name no {self.kind} {self.old}")
        for reference, field in matching:
            reference[field] = self.new
