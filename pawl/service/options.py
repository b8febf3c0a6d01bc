"""The options that every use case takes."""

from dataclasses import dataclass
from pathlib import Path

from pawl.config import Config, load, locate
from pawl.domain.errors import UsageError
from pawl.domain.reports import ProgressListener, ignore_progress
from pawl.tools.cassettes import Cassette
from pawl.tools.llm import ChatModel


@dataclass(frozen=True)
class Options:
    """Which configuration and kubeconfig context to use, where progress goes, and any recording of the model."""

    config_path: Path | None = None
    context: str | None = None
    listener: ProgressListener = ignore_progress
    cassette: Cassette | None = None

    def load_config(self) -> Config:
        return load(locate(self.config_path))

    def model_in(self, config: Config) -> ChatModel | None:
        if self.cassette and not config.model:
            raise UsageError("--record and --replay need a `model` section in the configuration")
        return ChatModel(config.model, self.cassette) if config.model else None
