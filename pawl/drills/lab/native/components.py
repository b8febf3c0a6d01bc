"""The node's settings, and the configuration and command line of each daemon on it."""

import json
from pathlib import Path
from string import Template

import yaml
from pydantic import BaseModel

from pawl.domain.objects import Json
from pawl.drills.lab.commands import run
from pawl.drills.lab.images import PAUSE
from pawl.drills.lab.provider import CONFIG

NODE_NAME = "pawl-lab"
NODE_IP = "10.243.0.1"
POD_NETWORK = "10.244.0.0/16"
SERVICE_NETWORK = "10.96.0.0/16"


class NodeConfig(BaseModel, frozen=True):
    """The settings that the provider passes to the node's first process, as JSON on its command line."""

    directory: Path
    cache: Path
    cni_plugins: Path
    images: list[Path]
    kubelet: Json
    hierarchies: list[str]
    listeners: dict[int, int]  # A port on the node, and the inherited socket that publishes it.

    @property
    def links(self) -> Path:
        return self.directory / "bin"

    @property
    def pki(self) -> Path:
        return self.directory / "pki"

    @property
    def started(self) -> Path:
        return self.directory / "started"

    def kubeconfig(self, identity: str) -> Path:
        return self.pki / f"{identity}.conf"

    def log(self, program: str) -> Path:
        return self.directory / "logs" / f"{program}.log"


SETTINGS = Path("/run/lab")
VOLUME_PLUGINS = "/run/volume-plugins"  # The default lies in the machine's /usr.


def configure(config: NodeConfig) -> None:
    values = {
        "node_name": NODE_NAME,
        "node_ip": NODE_IP,
        "pod_network": POD_NETWORK,
        "service_network": SERVICE_NETWORK,
        "pause_image": PAUSE,
        "settings": SETTINGS,
        "volume_plugins": VOLUME_PLUGINS,
    }
    quoted_paths = {
        "pki": config.pki,
        "ca": config.pki / "ca.crt",
        "cni_plugins": config.cni_plugins,
        "kubeconfig": config.kubeconfig("super-admin"),
    }
    values |= {name: json.dumps(str(path), ensure_ascii=False) for name, path in quoted_paths.items()}
    SETTINGS.mkdir()
    for template in (CONFIG / "native").iterdir():
        (SETTINGS / template.name).write_text(Template(template.read_text()).substitute(values))
    kubelet = SETTINGS / "kubelet.yaml"
    kubelet.write_text(yaml.safe_dump(config.kubelet | yaml.safe_load(kubelet.read_text())))
    kubeadm = f"--config={SETTINGS}/kubeadm.yaml"
    run("kubeadm", "init", "phase", "certs", "all", kubeadm)
    run("kubeadm", "init", "phase", "kubeconfig", "all", kubeadm, f"--kubeconfig-dir={config.pki}")


def foundation(config: NodeConfig) -> list[list[str]]:
    """The daemons that need no API server."""
    return [
        ["containerd", f"--config={SETTINGS}/containerd.toml"],
        [
            "etcd",
            "--data-dir=/var/lib/etcd",
            "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379",
            "--listen-peer-urls=http://127.0.0.1:2380",
            "--unsafe-no-fsync",
        ],
        [
            "kube-apiserver",
            f"--advertise-address={NODE_IP}",
            "--allow-privileged",
            "--audit-log-maxsize=1000",
            f"--audit-log-path={config.log('audit')}",
            f"--audit-policy-file={CONFIG.resolve()}/audit-policy.yaml",
            "--authorization-mode=Node,RBAC",
            f"--client-ca-file={config.pki}/ca.crt",
            "--enable-priority-and-fairness=false",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--kubelet-client-certificate={config.pki}/apiserver-kubelet-client.crt",
            f"--kubelet-client-key={config.pki}/apiserver-kubelet-client.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            f"--service-account-key-file={config.pki}/sa.pub",
            f"--service-account-signing-key-file={config.pki}/sa.key",
            f"--service-cluster-ip-range={SERVICE_NETWORK}",
            f"--tls-cert-file={config.pki}/apiserver.crt",
            f"--tls-private-key-file={config.pki}/apiserver.key",
        ],
    ]


def clients(config: NodeConfig) -> list[list[str]]:
    """The daemons that start once the API server is ready."""
    alone = ["--leader-elect=false", "--secure-port=0"]
    return [
        [
            "kube-controller-manager",
            *alone,
            f"--flex-volume-plugin-dir={VOLUME_PLUGINS}",
            "--kube-api-burst=200",
            "--kube-api-qps=100",
            f"--kubeconfig={config.kubeconfig('controller-manager')}",
            f"--root-ca-file={config.pki}/ca.crt",
            f"--service-account-private-key-file={config.pki}/sa.key",
            "--use-service-account-credentials",
        ],
        ["kube-scheduler", *alone, f"--kubeconfig={config.kubeconfig('scheduler')}"],
        [
            "kubelet",
            f"--config={SETTINGS}/kubelet.yaml",
            f"--kubeconfig={config.kubeconfig('kubelet')}",
            f"--node-ip={NODE_IP}",
        ],
        ["kube-proxy", f"--config={SETTINGS}/kube-proxy.yaml"],
        ["coredns", "-conf", f"{SETTINGS}/Corefile"],
    ]
