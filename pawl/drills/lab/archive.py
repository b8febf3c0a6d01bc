"""Writes container images as `docker save` archives, with no engine or builder."""

import hashlib
import io
import json
import platform
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

# Each path in the image maps to the file to copy there or, as a string, to the target of a link.
Files = Mapping[str, Path | str]


def is_arm() -> bool:
    return platform.machine() in ("arm64", "aarch64")


def write(archive: Path, files: Files, configs: Mapping[str, Mapping[str, Any]]) -> None:
    """Write one image for each reference in `configs`. They share a single layer, which holds `files`."""
    with tempfile.TemporaryFile(dir=archive.parent) as layer, tarfile.open(archive, "w") as output:
        with tarfile.open(fileobj=layer, mode="w", dereference=True) as contents:
            _fill(contents, files)
        layer.seek(0)
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
        entry = tarfile.TarInfo("layer.tar")
        entry.size = layer.tell()
        layer.seek(0)
        output.addfile(entry, layer)
        manifest = []
        for index, (reference, config) in enumerate(configs.items()):
            image = {
                "architecture": "arm64" if is_arm() else "amd64",
                "os": "linux",
                "config": config,
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
            }
            _add_json(output, f"{index}.json", image)
            manifest.append({"Config": f"{index}.json", "RepoTags": [reference], "Layers": ["layer.tar"]})
        _add_json(output, "manifest.json", manifest)


def _fill(layer: tarfile.TarFile, files: Files) -> None:
    directories = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}
    for name in sorted(directories | {"tmp"}):
        entry = tarfile.TarInfo(name)
        entry.type, entry.mode = tarfile.DIRTYPE, 0o1777 if name == "tmp" else 0o755
        layer.addfile(entry)
    for name, source in sorted(files.items()):
        entry = tarfile.TarInfo(name)
        if isinstance(source, str):
            entry.type, entry.linkname = tarfile.SYMTYPE, source
            layer.addfile(entry)
            continue
        status = source.stat()
        entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
        entry.mtime = int(status.st_mtime)  # Python trusts its bytecode only while the source keeps its time.
        with source.open("rb") as content:
            layer.addfile(entry, content)


def _add_json(output: tarfile.TarFile, name: str, value: object) -> None:
    content = json.dumps(value).encode()
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    output.addfile(entry, io.BytesIO(content))
