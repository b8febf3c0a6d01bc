"""Stand-ins for the chart's two images, assembled without a container engine, and their way onto the lab's node.

Pawl's is laid out by reading configs/Dockerfile: its pip command is run, and its settings are taken over. Its other
commands are not run, so it lacks Git, Helm and Kustomize. The base is conda-forge's Python on this machine's C library.
"""

import json
import re
import secrets
import shlex
import shutil
import tomllib
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from pawl.drills.lab import archive
from pawl.drills.lab.build_cache import build_once
from pawl.drills.lab.commands import run
from pawl.drills.lab.images import C_LIBRARY, UNUSED
from pawl.drills.lab.native import programs
from pawl.tools import conda

ROOT = Path(__file__).parents[2]
PATH = "PATH=/usr/local/bin:/bin"


def dockerfile():
    """The last instruction of each kind, but the first stage's COPY and its RUN of pip."""
    text = (ROOT / "configs/Dockerfile").read_text()
    return dict(re.findall(r"^(?!RUN (?!pip )|COPY --from|ARG (?!BASE))([A-Z]+) (.+)", text, re.MULTILINE))


def pawl_image(scratch):
    recipe = dockerfile()
    python = re.match(r"BASE=python:([\d.]+)", recipe["ARG"])[1]
    base = conda.provide("python-base", [f"python={python}", "pip", "libstdcxx"])
    context = _build_context(scratch / "context")
    command = re.sub(r"--python \S+", "", recipe["RUN"])  # The stand-in has no virtual environment.
    pip = shlex.split(command.replace(recipe["COPY"].split()[1], shlex.quote(str(context))))

    def install(prefix, *options):
        run(base / "bin/python", "-I", "-m", *pip, "--ignore-installed", "--prefix", prefix, *options, timeout=1500)

    # The dependencies take minutes and seldom change, so they are kept, and today's Pawl is laid over them.
    wanted = tomllib.loads((context / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = wanted, (context / "requirements.txt").read_text()
    dependencies = _tree(build_once("pawl-dependencies", (base.name, recipe["RUN"], pins), install), "lib")
    install(own := scratch / "installed", "--no-deps")
    script = own / "bin/pawl"
    script.write_text(script.read_text().replace(str(base), "/usr/local"))
    files = {
        **_system(base, base / "bin/python"),
        **{name: path for name, path in dependencies.items() if "/site-packages/pawl/" not in name},
        **_tree(own, "bin", "lib"),
    }
    commands = {"Entrypoint": json.loads(recipe["ENTRYPOINT"]), "Cmd": json.loads(recipe["CMD"])}
    return files, {**commands, "Env": [PATH, *recipe["ENV"].split()], "User": recipe["USER"]}


def postgres_image(scratch):
    """All that the chart asks of the official one: a shell, the programs on PATH, the user 999, and its stop signal."""
    base = conda.provide("postgres-base", ["postgresql=17", "bash", "coreutils"])
    (scratch / "passwd").write_text("postgres:x:999:999::/var/lib/postgresql:/bin/sh\n")
    files = {
        **_system(base, base / "bin/postgres"),
        **_tree(base, "share"),
        "bin/sh": "/usr/local/bin/bash",
        "etc/passwd": scratch / "passwd",
        str(base).lstrip("/"): "/usr/local",  # It looks for time zones where it was installed.
    }
    return files, {"Env": [PATH], "StopSignal": "SIGINT"}


@contextmanager
def on_the_node(lab, assemble, scratch):
    """Yields the image's reference. The lab's node is given images only as it starts, so this asks its containerd."""
    reference, image = f"localhost/{scratch.name}:t-{secrets.token_hex(4)}", scratch / "image.tar"
    files, config = assemble(scratch)
    archive.write(image, files, {reference: config})
    socket = node_root(lab) / "run/containerd/containerd.sock"
    images = (programs.runtime() / "usr/bin/ctr", f"--address={socket}", "--namespace=k8s.io", "images")
    run(*images, "import", image, timeout=600)
    image.unlink()
    try:
        yield reference
    finally:
        # The kubelet's side of containerd gives the image a second name, and the same digest.
        rows = [line.split() for line in run(*images, "list").splitlines()]
        [digest] = [row[2] for row in rows if row[0] == reference]
        run(*images, "remove", *(row[0] for row in rows if row[2] == digest))


def node_root(lab):
    """The native node's files."""
    return Path("/proc", (lab.directory / "supervisor.pid").read_text(), "root")


def _build_context(directory):
    directory.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, directory)
    return directory


def _system(base, program):
    linked = {Path(path).name: Path(path) for path in re.findall(r"(/\S+) \(0x", run("ldd", program))}
    c_library = [*linked["libc.so.6"].parent.iterdir(), *linked.values()]
    useful = {
        name: path
        for name, path in _tree(base, "bin", "lib").items()
        if not any(fnmatch(name, f"usr/local/{pattern}") for pattern in UNUSED)
    }
    return {**useful, **{str(path).lstrip("/"): path for path in c_library if C_LIBRARY.fullmatch(path.name)}}


def _tree(prefix, *folders):
    """The folders' files, as they would lie under /usr/local."""
    paths = [path for folder in folders for path in (prefix / folder).rglob("*") if path.is_file()]
    return {f"usr/local/{p.relative_to(prefix)}": str(p.readlink()) if p.is_symlink() else p for p in paths}
