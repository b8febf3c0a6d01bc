"""Which code a result came from, and on what it ran."""

import hashlib
import os
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pawl
from pawl.domain.objects import Json
from pawl.drills.lab.commands import run

SOURCE = Path(pawl.__file__).parent


def provenance(provider: str) -> Json:
    return {
        "version": version("pawl-sre"),
        "commit": _commit(),
        "date": datetime.now(UTC).date().isoformat(),
        "provider": provider,
        "cores": os.cpu_count(),
    }


def source_digest() -> str:
    files = sorted(path for path in SOURCE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _commit() -> str | None:
    if not (SOURCE.parent / ".git").exists():
        return None
    commit = run("git", "rev-parse", "--short=12", "HEAD", cwd=SOURCE).strip()
    return f"{commit}+edits" if run("git", "status", "--porcelain", "--", ".", cwd=SOURCE) else commit
