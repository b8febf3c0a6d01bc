"""What the parts of the configuration have in common."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from pawl.config.files import read_text
from pawl.domain.errors import UsageError

NAMESPACE_PATTERN = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"

Seconds = Annotated[float, Field(gt=0, le=86_400)]
Namespace = Annotated[str, Field(pattern=NAMESPACE_PATTERN)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, given: Any) -> Any:
        """Treats null as unset. A key holds null when all its items are commented out."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}


class Secret(Section):
    """Where a credential is kept. Only the command that needs it reads it."""

    env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_not_inline(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("a credential does not belong in this file: give {env: NAME} or {file: PATH}")
        return given

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either env or file")
        return self

    def read(self) -> str:
        place = self.file or f"${self.env}"
        text = read_text(self.file) if self.file else os.environ.get(self.env or "", "")
        if not (secret := text.strip()):
            raise UsageError(f"{place} is empty or not set")
        if not secret.isascii() or not secret.isprintable() or " " in secret:
            raise UsageError(f"{place} has to hold one word of ASCII characters")
        return secret
