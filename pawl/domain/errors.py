"""Errors that a person can act on. Each message names the cause, and is shown without a traceback."""

from contextlib import AbstractContextManager


class PawlError(Exception):
    exit_code = 1


class UsageError(PawlError):
    """The command line or the configuration is wrong."""

    exit_code = 2


class NotFoundError(UsageError):
    """The ledger has nothing with that id."""


class RefusedError(PawlError):
    """Pawl declines to write, and has changed nothing."""

    exit_code = 3


class InstallError(PawlError):
    """A program that Pawl fetches on first use could not be installed."""


class ClusterError(PawlError):
    """A request to the API server failed. `status` is None if no answer came."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        """Seconds that the server asked us to wait before we try again."""

    @property
    def may_have_landed(self) -> bool:
        """Whether a write may have been applied in spite of the error."""
        return self.status is None or self.status >= 500

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed if it is retried shortly."""
        return self.may_have_landed or self.status in (409, 429)


class suppress_status(AbstractContextManager[object]):  # noqa: N801 (as contextlib names its own)
    """Leaves the block if the API server answers with one of these statuses. Any other error is raised."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        return isinstance(error, ClusterError) and error.status in self._statuses


class GitError(PawlError):
    """A request to the Git forge failed, or one of the programs that read a repository."""

    def __init__(self, message: str, is_transient: bool = False) -> None:
        super().__init__(message)
        self.is_transient = is_transient
        """Whether it may succeed later with nothing changed."""


class NoCommitError(RefusedError):
    """No commit would make the wanted change."""


class TelemetryError(PawlError):
    """Prometheus could not be reached, or refused a query."""


class ModelError(PawlError):
    """The model gave no usable reply. The analysers' answer is used instead."""


class ContextTooSmallError(ModelError):
    """The conversation does not fit the model's context. A shorter one may."""


class CutReplyError(ModelError):
    """The reply reached its limit of tokens before it ended."""


class NoToolCallsError(ModelError):
    """The endpoint or its model does not support tool calls."""


class ReplayError(PawlError):
    """A cassette has no answer to a request. There is no fallback, which would hide a changed prompt."""


class LedgerError(PawlError):
    """PostgreSQL could not be reached, started or read."""


class OverloadedError(PawlError):
    """The service cannot take more now. The sender should try again."""


class DeliveryError(PawlError):
    """A notice did not reach its destination, or may not have. It will be sent again."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """Seconds for which the destination wants no request at all."""


class StoppingError(PawlError):
    """The service is shutting down. What is open is undone, and the run resumes from its checkpoint."""


class LockLostError(PawlError):
    """This process stalled past its lease, and another has taken over its work."""

    exit_code = 3


class StillOpenError(PawlError):
    """A transaction could be neither judged nor undone, and waits for `pawl recover`."""
