"""Process 1 of a lab node that runs only etcd and the API server."""

import asyncio
import os
import sys
import threading
from typing import NoReturn

from pawl.drills.lab.native import components, isolation
from pawl.drills.lab.native.components import NodeConfig
from pawl.drills.lab.native.node import Daemons, end_when_orphaned
from pawl.drills.lab.provider import NODE_PORTS

ETCD_PORT = 2379


def main(config: NodeConfig) -> NoReturn:
    if os.getpid() != 1:
        sys.exit("the node runs only in the namespaces that are made for it")
    isolation.isolate(config)
    components.configure(config)
    # There is no Prometheus here, so its port is used for etcd.
    listeners = {NODE_PORTS.api: config.listeners[NODE_PORTS.api], ETCD_PORT: config.listeners[NODE_PORTS.prometheus]}
    threading.Thread(target=asyncio.run, args=[isolation.relay_ports(listeners)], daemon=True).start()
    daemons = Daemons(config)
    for command in components.foundation(config):
        if command[0] in ("etcd", "kube-apiserver"):
            daemons.start(command)
    daemons.await_success("kubectl", f"--kubeconfig={config.kubeconfig('super-admin')}", "get", "--raw=/readyz")
    config.started.touch()
    threading.Thread(target=end_when_orphaned, args=[config], daemon=True).start()
    daemons.supervise()


if __name__ == "__main__":
    main(NodeConfig.model_validate_json(sys.argv[1]))
