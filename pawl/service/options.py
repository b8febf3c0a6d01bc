"""What every use case is told about where to work."""

from dataclasses import dataclass
from pathlib import Path

from pawl.config import Config, load, locate
from pawl.domain.progress import Listener, unheard


@dataclass(frozen=True)
class Options:
    config_path: Path | None = None
    context: str | None = None
    listener: Listener = unheard

    def load_config(self) -> Config:
        return load(locate(self.config_path))
