"""Decides whether `./pawl.yaml` may be read although nobody named it.

A configuration says where credentials and logs go, what may be written, and how a repair is measured. A cloned
repository can hold one, so Pawl reads only a file that this user has trusted, and only while it says what it said then.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pawl.config.files import read_text
from pawl.config.loader import document_in, parse
from pawl.config.settings import Config
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json

NAME = "pawl.yaml"


class TrustedFiles:
    """A directory with one record for each trusted file: a digest of its settings."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def __contains__(self, path: Path) -> bool:
        return os.path.isfile(self._record_of(path))  # noqa: PTH113 (Path's raises for a directory that is closed)

    def add(self, path: Path, text: str) -> None:
        """Trusts the file at `path` for as long as it has the settings of `text`."""
        parse(text, str(path))
        try:
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._record_of(path).write_text(_digest(text, path), "ascii")
        except OSError as error:
            raise UsageError(f"cannot record the trust in {self._directory}: {error.strerror}") from error

    def renew(self, path: Path, loaded: Config) -> None:
        """Trusts a once trusted file anew, unless it has been edited since it gave the `loaded` settings."""
        with suppress(UsageError):  # The earlier trust stays, and whoever loads the file next is told what is wrong.
            if path in self and parse(text := read_text(path), str(path)) == loaded:
                self.add(path, text)

    def load(self, path: Path) -> Config:
        """Loads a trusted file, or refuses one that has changed. The defaults might allow what it forbids."""
        text = read_text(path)
        config = parse(text, str(path))
        if read_text(self._record_of(path)) != _digest(text, path):
            raise UsageError(
                f"{path} has changed since you trusted it. Read it, and then run `pawl config trust` in its directory, "
                "or name it with --config"
            )
        return config

    def _record_of(self, path: Path) -> Path:
        # The file itself is not resolved: a link to a trusted file is no trusted file.
        return self._directory / hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()


def _digest(text: str, path: Path) -> str:
    document: Json = document_in(text, str(path))[1] or {}
    return hashlib.sha256(ascii(sorted(document.items())).encode()).hexdigest()
