"""Fetches the node's programs: Kubernetes from conda-forge, and the container runtime from apt."""

import os
from pathlib import Path

from pawl.drills.lab import debian
from pawl.tools import conda

RUNTIME_PACKAGES = [
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "iptables",
    "libip4tc2",
    "libip6tc2",
    "libmnl0",
    "libnetfilter-conntrack3",
    "libnfnetlink0",
    "libnftnl11",
    "libseccomp2",
    "libxtables12",
    "runc",
]


def kubernetes() -> Path:
    return conda.provide("kubernetes", ["kubernetes-server=1.34", "kubernetes-node=1.34", "etcd=3.4", "coredns"])


def runtime() -> Path:
    return debian.provide("runtime", RUNTIME_PACKAGES)


def environment(links: Path) -> dict[str, str]:
    """The whole environment of the node's processes. It has none of the caller's proxies or kubeconfigs."""
    root = runtime().resolve()
    unpacked = [root / folder for folder in ("usr/bin", "usr/sbin", "bin")]
    path = [links, kubernetes().resolve() / "bin", *unpacked, "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
    libraries = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu")]
    return {
        "PATH": os.pathsep.join(map(str, path)),
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "XTABLES_LIBDIR": str(next(root.glob("usr/lib/*/xtables"))),
        "HOME": "/run",
        "GOGC": "400",  # A small machine runs out of cores long before it runs out of memory.
    }
