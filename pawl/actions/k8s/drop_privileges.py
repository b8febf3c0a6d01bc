from pawl.actions.action import assign
from pawl.actions.rollouts import POD_SPEC, TemplateAction, container_paths
from pawl.domain.objects import Json, containers_of

HOST_NAMESPACES = ("hostIPC", "hostNetwork", "hostPID")


class DropPrivileges(TemplateAction):
    """Take from pods the host's namespaces and ports, privileged mode and added capabilities."""

    action = "k8s.drop_privileges"
    paths = (*(f"{POD_SPEC}.{field}" for field in HOST_NAMESPACES), *container_paths("securityContext", "ports"))

    def edit(self, template: Json) -> None:
        assign(template["spec"], dict.fromkeys(HOST_NAMESPACES))
        for container in containers_of(template["spec"]):
            context = container.get("securityContext", {})
            context.pop("privileged", None)
            context.get("capabilities", {}).pop("add", None)
            for port in container.get("ports", []):
                port.pop("hostPort", None)
