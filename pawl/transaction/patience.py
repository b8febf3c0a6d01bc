"""How long a transaction keeps asking an API server that fails."""

from collections.abc import Callable
from typing import TypeVar

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential_jitter

from pawl.domain.errors import ClusterError
from pawl.tools.kube import wait_as_asked
from pawl.transaction.site import Site

T = TypeVar("T")


def patiently(site: Site, attempt: Callable[[], T]) -> T:
    """Retries `attempt` after a conflict, a rate limit or an outage, for up to `timing.api_patience`."""
    return _repeat(site, attempt, lambda error: error.passing)


def doggedly(site: Site, attempt: Callable[[], T]) -> T:
    """Like `with_retries`, but also waits out an expired token or a briefly missing right, as an undo must."""
    return _repeat(site, attempt, lambda error: error.passing or error.status in (401, 403, 404))


def _repeat(site: Site, attempt: Callable[[], T], worth_repeating: Callable[[ClusterError], bool]) -> T:
    return Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, ClusterError) and worth_repeating(error)),
        stop=stop_after_delay(site.config.timing.api_patience),
        wait=wait_exponential_jitter(0.05, 2, jitter=0.05) + wait_as_asked(),
        reraise=True,
    )(attempt)
