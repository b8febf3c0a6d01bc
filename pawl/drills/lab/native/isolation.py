"""Isolates the node from the machine, and relays the few ports that the machine may reach."""

import asyncio
import os
import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from pawl.drills.lab.commands import run, succeeds
from pawl.drills.lab.errors import LabError
from pawl.drills.lab.native.components import NODE_IP, NODE_NAME, SERVICE_NETWORK, NodeConfig

# Where the node's programs and hostPath volumes write.
PRIVATE_DIRECTORIES = ("/run", "/var/lib", "/var/log", "/tmp", "/mnt")
# These have no namespace, and the kubelet overwrites them at start.
KUBELET_SYSCTLS = (
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)
# With no limit on ICMP, each call to a Service that has no pods is refused, where most would time out.
NETWORK_SYSCTLS = {"net/ipv4/ip_forward": "1", "net/ipv4/icmp_ratemask": "0"}


def isolate(config: NodeConfig) -> None:
    """Sets up the node's mounts, cgroups, sysctls and network, so that nothing it does reaches the machine."""
    socket.sethostname(NODE_NAME)
    needed = [config.directory, config.cache, Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[3]]
    for directory in map(Path, PRIVATE_DIRECTORIES):
        if directory.is_dir():
            _cover(directory.resolve(), [path.resolve() for path in needed])
    _protect_root(config.directory)
    _mount_cgroups(config.hierarchies)
    _shadow_sysctls()
    run("mount", "--make-rshared", "/")  # Shared among the node's containers only: unshare cut the tie to the machine.
    _configure_network()
    _link_iptables(config.links)


def _cover(directory: Path, needed: Sequence[Path]) -> None:
    """Hide `directory` under an empty one in memory, but for the `needed` paths within it."""
    kept = {path: os.open(path, os.O_PATH) for path in sorted(set(needed)) if path.is_relative_to(directory)}
    run("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", directory)
    for path, handle in kept.items():
        path.mkdir(parents=True, exist_ok=True)
        run("mount", "--no-canonicalize", "--rbind", f"/proc/self/fd/{handle}", path, pass_fds=[handle])
        os.close(handle)


def _protect_root(writable: Path) -> None:
    """Makes / read-only, so that a stray hostPath volume fails instead of writing to the machine."""
    run("mount", "--rbind", writable, writable)
    os.chdir(writable)  # The old working directory lies beneath that mount.
    run("mount", "-o", "remount,bind,ro", "/")  # With `bind`, only this namespace's view changes.


def _mount_cgroups(hierarchies: Sequence[str]) -> None:
    """Mounts the cgroup hierarchies afresh, so that the kubelet sees the lab's own cgroups as the roots."""
    root = Path("/sys/fs/cgroup")
    run("umount", "--lazy", "/sys")
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    run("mount", "-t", "tmpfs", "tmpfs", root)
    for hierarchy in hierarchies:
        target = root / hierarchy.removeprefix("name=")
        target.mkdir()
        options = f"none,{hierarchy}" if hierarchy.startswith("name=") else hierarchy
        run("mount", "-t", "cgroup", "-o", options, "cgroup", target)
        if "," in hierarchy:
            for controller in hierarchy.split(","):
                (root / controller).symlink_to(target)


def _shadow_sysctls() -> None:
    for name in KUBELET_SYSCTLS:
        real, copy = Path("/proc/sys", name), Path("/run/sysctl", name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(real.read_text())
        run("mount", "--bind", copy, real)


def _configure_network() -> None:
    """Gives the node its address, with no default route and no link to the machine."""
    run("busybox", "ip", "link", "set", "lo", "up")
    run("busybox", "ip", "address", "add", f"{NODE_IP}/32", "dev", "lo")
    run("busybox", "ip", "route", "add", SERVICE_NETWORK, "dev", "lo", "src", NODE_IP)
    for name, value in NETWORK_SYSCTLS.items():
        Path("/proc/sys", name).write_text(value)


def _link_iptables(links: Path) -> None:
    for backend in ("nft", "legacy"):
        program = shutil.which(f"xtables-{backend}-multi")
        if program and succeeds(program, "iptables", "-t", "nat", "-A", "OUTPUT", "-m", "comment", "--comment", "lab"):
            links.mkdir()
            for family in ("iptables", "ip6tables"):
                for suffix in ("", "-save", "-restore"):
                    (links / f"{family}{suffix}").symlink_to(program)
            return
    raise LabError("this kernel offers NAT through neither nftables nor iptables")


async def relay_ports(listeners: Mapping[int, int]) -> None:
    """Forwards each inherited socket, which listens on the machine's loopback, to its port on the node's."""
    servers = [
        await asyncio.start_server(partial(_relay, port), sock=socket.socket(fileno=handle))
        for port, handle in listeners.items()
    ]
    await asyncio.gather(*(server.serve_forever() for server in servers))


async def _relay(port: int, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    # A failure on either side reaches the other as a closed connection.
    with closing(to_client), suppress(OSError):
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        with closing(to_server):
            await asyncio.gather(_copy(from_client, to_server), _copy(from_server, to_client))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(1 << 16):
        writer.write(chunk)
        await writer.drain()
    writer.write_eof()
