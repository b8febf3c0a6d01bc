"""Images of third-party servers, from the machine's apt sources. Each is built when a problem first needs it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from pawl.domain.errors import InstallError
from pawl.drills.lab import archive, debian
from pawl.drills.lab.build_cache import build_once
from pawl.drills.lab.commands import run

PROGRAMS = Path(__file__).with_name("programs")
REPOSITORY = "localhost/field"
ENVIRONMENT = ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
UNUSED = (
    *(f"usr/share/{folder}/*" for folder in ("doc", "man", "locale", "i18n", "perl")),
    *("usr/lib/*/libLLVM*", "usr/lib/*/libz3*", "usr/lib/jvm/*/jmods/*", "usr/lib/postgresql/*/lib/bitcode/*"),
)
# What the packages' maintainer scripts would have made, had they run.
ACCOUNTS = {"root": 0, "nginx": 101, "postgres": 999, "app": 1000, "nobody": 65534}
SYSTEM_FILES = {
    "etc/passwd": "".join(f"{name}:x:{n}:{n}::/tmp:/bin/sh\n" for name, n in ACCOUNTS.items()),
    "etc/group": "".join(f"{name}:x:{n}:\n" for name, n in ACCOUNTS.items()),
    "etc/nsswitch.conf": "hosts: files dns\n",
    **{f"{folder}/.keep": "" for folder in ("app", "run", "var/lib/nginx", "var/log/nginx")},
}
LINKS = {"var/run/postgresql": "/tmp"}
VERSIONED_PROGRAMS = (
    *("usr/lib/postgresql/*/bin/*", "usr/lib/jvm/java-*-openjdk-*/bin/java"),
    *("usr/bin/php[0-9]*", "usr/sbin/php-fpm[0-9]*"),
)


@dataclass(frozen=True)
class ThirdPartyServer:
    """A third-party server: its apt packages, and the images that are built from them."""

    name: str
    packages: tuple[str, ...]
    configs: Mapping[str, Mapping[str, Any]]
    """Each image's configuration, by NAME:TAG. These images share one layer."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Paths in the image, and the file for each: in `programs`, unless its path is absolute."""

    @property
    def references(self) -> set[str]:
        return {f"{REPOSITORY}/{tag}" for tag in self.configs}


SERVERS = (
    ThirdPartyServer(
        "nginx",
        ("nginx",),
        {"nginx:1": {"Cmd": ["nginx", "-g", "daemon off;"], "StopSignal": "SIGQUIT"}},
        {"etc/nginx/nginx.conf": "nginx.conf"},
    ),
    ThirdPartyServer(
        "haproxy",
        ("haproxy",),
        {"haproxy:1": {"User": "1000", "Cmd": ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]}},
    ),
    ThirdPartyServer("redis", ("redis-server",), {"redis:1": {"User": "1000", "Cmd": ["redis-server"]}}),
    ThirdPartyServer(
        "postgres",
        ("postgresql",),
        {"postgres:1": {"User": "999", "Entrypoint": ["start-postgres"], "StopSignal": "SIGINT"}},
        {"usr/local/bin/start-postgres": "start-postgres"},
    ),
    ThirdPartyServer(
        "python",
        ("gunicorn", "python3-flask", "python3-psycopg2", "python3-redis"),
        {
            **{f"api:{n}": {"Cmd": ["gunicorn", "shop:app"], "Labels": {"version": n}} for n in "12"},
            "users:1": {"User": "1000", "Cmd": ["python3", "users.py"]},
        },
        {"app/shop.py": "shop.py", "app/users.py": "users.py"},
    ),
    ThirdPartyServer(
        "node",
        ("nodejs",),
        {"pricing:1": {"User": "1000", "Cmd": ["node", "server.js"]}},
        {"app/server.js": "server.js"},
    ),
    ThirdPartyServer(
        "java",
        ("default-jdk-headless",),
        {"search:1": {"User": "1000", "Cmd": ["java", "Search.java"]}},
        {"app/Search.java": "Search.java"},
    ),
)


def build(server: ThirdPartyServer) -> Path:
    """Builds the server's images, and returns their archive."""
    if not debian.available():
        raise InstallError(
            "the suite `field` builds its images with apt, so it needs Debian or a Linux derived from it"
        )
    root = debian.provide(f"field-{server.name}", ["busybox", *server.packages], with_dependencies=True)
    own = {path: PROGRAMS / name for path, name in server.files.items()}
    common = {"Env": ENVIRONMENT, "WorkingDir": "/app"}
    configs = {f"{REPOSITORY}/{tag}": {**common, **config} for tag, config in server.configs.items()}

    def write(directory: Path) -> None:
        _compile_python(root)
        files = {**_applets(root), **packaged_files(root), **_system_files(directory), **LINKS, **own}
        archive.write(directory / "image.tar", files, configs)

    inputs = (root.name, configs, UNUSED, SYSTEM_FILES, LINKS, {path: file.read_bytes() for path, file in own.items()})
    return build_once(f"field-{server.name}-image", inputs, write) / "image.tar"


def packaged_files(root: Path) -> archive.Files:
    files: dict[str, Path | str] = {}
    for folder, folders, names in os.walk(root):
        for path in (Path(folder, name) for name in [*folders, *names]):
            name = str(path.relative_to(root))
            if (path.is_symlink() or path.is_file()) and not any(fnmatch(name, pattern) for pattern in UNUSED):
                files[name] = str(path.readlink()) if path.is_symlink() else path
    on_path = [name for name in files if any(fnmatch(name, pattern) for pattern in VERSIONED_PROGRAMS)]
    links = {f"usr/local/bin/{Path(name).name.rstrip('0123456789.')}": f"/{name}" for name in on_path}
    return {**files, **links}


def _applets(root: Path) -> archive.Files:
    busybox = next(path for path in (root / "bin/busybox", root / "usr/bin/busybox") if path.exists())
    folder = busybox.parent.relative_to(root)
    return {f"{folder}/{applet}": "busybox" for applet in run(busybox, "--list").split()}


def _system_files(directory: Path) -> archive.Files:
    files = {name: directory / name.replace("/", "-") for name in SYSTEM_FILES}
    for name, file in files.items():
        file.write_text(SYSTEM_FILES[name], "utf-8")
    return files


def _compile_python(root: Path) -> None:
    """Compiles the image's Python to bytecode, or each pod would compile Flask at every start."""
    if (root / "usr/bin/gunicorn").exists():
        libraries = os.pathsep.join(map(str, [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu")]))
        private = {"PYTHONHOME": str(root / "usr"), "PYTHONPATH": "", "LD_LIBRARY_PATH": libraries}
        compile_all = ("-m", "compileall", "-q", "-s", str(root), "-p", "/")
        run(root / "usr/bin/python3", *compile_all, *root.glob("usr/lib/python3*"), env=private, timeout=600)
