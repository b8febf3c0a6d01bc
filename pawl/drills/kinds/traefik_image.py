"""Traefik as an image, from conda-forge. It is built when a problem first needs it."""

from pathlib import Path

from pawl.drills.lab import archive
from pawl.drills.lab.build_cache import build_once
from pawl.drills.lab.images import C_LIBRARY, NOBODY
from pawl.tools import conda

TRAEFIK = "localhost/traefik:3.6"


def build() -> Path:
    """Returns the image's archive, for `Lab.load_images`."""
    platform = "linux-aarch64" if archive.is_arm() else "linux-64"
    prefix = conda.provide("traefik", ["traefik=3.6", f"sysroot_{platform}=2.28"], platform)
    configs = {TRAEFIK: {"Entrypoint": ["/bin/traefik"], "User": NOBODY}}

    def write(directory: Path) -> None:
        system = prefix.glob("*-conda-linux-gnu/sysroot/lib64/*")
        libraries = {f"lib64/{path.name}": path for path in system if C_LIBRARY.fullmatch(path.name)}
        files: archive.Files = {"bin/traefik": prefix / "bin/traefik", **libraries, "lib": "lib64"}
        archive.write(directory / "image.tar", files, configs)

    return build_once("traefik-image", (prefix.name, configs), write) / "image.tar"
