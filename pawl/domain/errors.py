"""Errors that a person can act on. Each message names the cause, and is shown without a traceback."""


class PawlError(Exception):
    exit_code = 1


class UsageError(PawlError):
    """The command line or the configuration is wrong."""

    exit_code = 2


class RefusedError(PawlError):
    """Pawl declines to write, and has changed nothing."""

    exit_code = 3


class InstallError(PawlError):
    """A program that Pawl fetches on first use could not be installed."""
