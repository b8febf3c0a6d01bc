"""The options that every use case takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pawl.config import Config, load, locate
from pawl.config.trust import TrustedFiles
from pawl.domain.errors import UsageError
from pawl.domain.reports import ProgressListener, ignore_progress
from pawl.home import home
from pawl.tools.cassettes import Cassette
from pawl.tools.llm import ChatModel


def trusted_files() -> TrustedFiles:
    return TrustedFiles(home() / "trusted")


@dataclass(frozen=True)
class Options:
    """Which configuration and kubeconfig context to use, where progress goes, and any recording of the model."""

    config_path: Path | None = None
    context: str | None = None
    listener: ProgressListener = ignore_progress
    cassette: Cassette | None = None
    find_config: Callable[[], Path | None] = lambda: None
    """Gives the file to use where none is named. It is read only if it is as the user trusted it."""

    @property
    def config_file(self) -> Path | None:
        return locate(self.config_path) or self.find_config()

    def load_config(self) -> Config:
        named = locate(self.config_path)
        return trusted_files().load(found) if not named and (found := self.find_config()) else load(named)

    def model_in(self, config: Config) -> ChatModel | None:
        if self.cassette and not config.model:
            raise UsageError("--record and --replay need a `model` section in the configuration")
        return ChatModel(config.model, self.cassette) if config.model else None
