"""Commands that a workload has never run, and that differ from its own only in an address."""

from pawl.domain.objects import Json, name_of
from pawl.sensing.capacity import is_proxied
from pawl.sensing.settings import Address, Command, addresses_in, addressing_arguments
from pawl.sensing.view import View


def commands_readdressed(view: View, workload: Json, container: Json) -> list[Command]:
    """Variants of a container's command, each with one dead address pointed at a Service of the namespace."""
    offered = {name_of(s): [port["port"] for port in s["spec"].get("ports", [])] for s in view.all("Service")}

    def leads_nowhere(address: Address) -> bool:
        name = address.service_in(view.namespace)
        if name and (service := view.find("Service", name)):
            return is_proxied(service) and address.dialled_port not in (None, *offered[name])
        return bool(name) or address.is_a_stale_ip(view)

    return [
        argument.command_with(address.rewritten(name, port))
        for argument in addressing_arguments(workload, container)
        for address in filter(leads_nowhere, addresses_in(argument))
        for name, ports in offered.items()
        for port in {address.port, *ports}
    ]
