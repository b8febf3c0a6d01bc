"""The images that the lab builds for itself."""

import re
import sys
from collections.abc import Callable, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from pawl.drills.lab import archive, debian
from pawl.drills.lab.build_cache import build_once
from pawl.drills.lab.commands import run
from pawl.tools import conda

# Under `localhost`, the pull of a tag that does not exist fails at once and never leaves the node.
SHOP = "localhost/shop:1.0.0"
COURIER_GOOD = ("localhost/courier:2.3.1", "localhost/courier:2.4.0")
COURIER_WRONG_DATABASE_PORT = "localhost/courier:2.4.1"
COURIER_WRONG_RATING_PORT = "localhost/courier:2.5.0"
PAUSE = "localhost/pause:1"
PROMETHEUS = "localhost/prometheus:2"
ALERTMANAGER = "localhost/alertmanager:0"
UPSTREAM_ALERTMANAGER = "prom/alertmanager:v0.25.0"

SHOP_SOURCE = Path(__file__).parent.parent / "shop"
COURIER_SOURCE = SHOP_SOURCE.parent / "courier"
SHOP_PACKAGES = ["python=3.12", "valkey-server=9", "redis-py", "prometheus_client", "bash", "coreutils"]
SHOP_IMPORTS = "encodings.idna, decimal, http.server, logging, prometheus_client, redis, secrets"
COURIER_IMPORTS = "configparser, dataclasses, hashlib, json, pathlib, queue, runpy, ssl"
UNUSED = [
    "*.a",
    "*.opt-?.pyc",
    "bin/*-conda-*",
    "bin/valkey-benchmark",
    "bin/valkey-sentinel",
    "bin/valkey-check-*",
    "lib/python3.1/*",
    "lib/*/config-*",
    "lib/*/ensurepip/*",
    "lib/*/idlelib/*",
    "lib/libpython*",
    "lib/libtcl*",
    "lib/libtk*",
    "lib/t[cdhk]*",
]
C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|pthread|rt|util|resolv|nss_dns|nss_files))\.so\.\d")
NOBODY = "65534:65534"
ENVIRONMENT = ["PATH=/usr/local/bin:/bin", "PYTHONPATH=/opt", "PYTHONUNBUFFERED=1"]


def builders() -> list[Callable[[], Path]]:
    """Independent jobs, each of which returns an image archive."""
    return [_applications, _prometheus, *([_alertmanager] if debian.available() else [])]


def alertmanager_reference() -> str:
    return ALERTMANAGER if debian.available() else UPSTREAM_ALERTMANAGER  # conda-forge has no Alertmanager.


def _platform() -> str:
    return "linux-aarch64" if archive.is_arm() else "linux-64"


def _image(
    name: str, inputs: object, files: Callable[[], archive.Files], configs: Mapping[str, Mapping[str, Any]]
) -> Path:
    def build(directory: Path) -> None:
        archive.write(directory / "image.tar", files(), configs)

    return build_once(f"{name}-image", (inputs, configs), build) / "image.tar"


def _applications() -> Path:
    """The shop and the courier share one layer, so the node unpacks their runtime once."""
    prefix = conda.provide("shop", [*SHOP_PACKAGES, f"sysroot_{_platform()}=2.28"], _platform())
    program = {
        f"opt/{source.name}/{path.name}": path
        for source in (SHOP_SOURCE, COURIER_SOURCE)
        for path in sorted((source / "app").glob("*.py"))
    }
    common = {"Env": ENVIRONMENT, "User": NOBODY}
    configs = {
        SHOP: {**common, "Cmd": ["python", "-m", "shop", "frontend"]},
        PAUSE: {**common, "Cmd": ["sleep", "infinity"]},
        **{reference: _courier(reference) for reference in COURIER_GOOD},
        COURIER_WRONG_DATABASE_PORT: _courier(COURIER_WRONG_DATABASE_PORT, database_port=6380),
        COURIER_WRONG_RATING_PORT: _courier(COURIER_WRONG_RATING_PORT, rating_port=8080),
    }
    inputs = (prefix.name, UNUSED, {name: path.read_bytes() for name, path in program.items()})
    return _image("shop", inputs, lambda: {**_runtime(prefix), **program}, configs)


def _courier(reference: str, database_port: int = 6379, rating_port: int = 80) -> dict[str, Any]:
    version = reference.rpartition(":")[2]
    built_in = [f"COURIER_VERSION={version}", f"DB_PORT={database_port}", f"RATING_PORT={rating_port}"]
    return {"Env": [*ENVIRONMENT, *built_in], "User": NOBODY, "Cmd": ["python", "-m", "courier", "gateway"]}


def _runtime(prefix: Path) -> archive.Files:
    if sys.platform == "linux":  # Importing leaves bytecode, without which each pod would compile it at every start.
        run(prefix / "bin/python", "-I", "-c", f"import {SHOP_IMPORTS}, {COURIER_IMPORTS}")
    files: dict[str, Path | str] = {"bin/sh": "/usr/local/bin/bash", "usr/bin/env": "/usr/local/bin/env"}
    for path in [*(prefix / "bin").rglob("*"), *(prefix / "lib").rglob("*")]:
        name = str(path.relative_to(prefix))
        if path.is_file() and not any(fnmatch(name, pattern) for pattern in UNUSED):
            files[f"usr/local/{name}"] = str(path.readlink()) if path.is_symlink() else path
    for path in prefix.glob("*-conda-linux-gnu/sysroot/lib64/*"):
        if C_LIBRARY.fullmatch(path.name):
            files[f"lib64/{path.name}"] = path
    return {**files, "lib": "lib64"}


def _prometheus() -> Path:
    prefix = conda.provide("prometheus", ["prometheus=2"], _platform())
    configs = {PROMETHEUS: {"Entrypoint": ["/bin/prometheus"], "User": NOBODY}}
    return _image("prometheus", prefix.name, lambda: {"bin/prometheus": prefix / "bin/prometheus"}, configs)


def _alertmanager() -> Path:
    root = debian.provide("alertmanager", ["prometheus-alertmanager"])
    binary = root / "usr/bin/prometheus-alertmanager"

    def files() -> archive.Files:
        libraries = {name.lstrip("/"): Path(name) for name in re.findall(r"(/\S+) \(0x", run("ldd", binary))}
        templates = {str(path.relative_to(root)): path for path in root.glob("usr/share/prometheus/**/*.tmpl")}
        return {"bin/alertmanager": binary, **libraries, **templates}

    configs = {ALERTMANAGER: {"Entrypoint": ["/bin/alertmanager"], "User": NOBODY}}
    return _image("alertmanager", root.name, files, configs)
