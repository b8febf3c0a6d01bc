"""Where in Git an object is defined, the commit that would change it, and that commit's pull request."""

import re
import shlex
from enum import StrEnum

from pydantic import Field

from pawl.domain.objects import Ref, Value
from pawl.domain.risk import Risk
from pawl.domain.states import Verdict

SHORT = 12
"""The digits of a commit's hash that people are shown."""


class GitLocation(Value):
    """The place in a repository that an object is deployed from, and the commits around its last change."""

    repository: str
    revision: str
    """The branch, tag or commit that is followed. `HEAD` is the default branch."""
    path: str = ""
    values_files: list[str] = []
    """From the repository's root."""
    suspect: str = ""
    """The commit whose sync last changed the object. Empty unless that and `last_good` are both known."""
    last_good: str = ""
    """The commit that was synced before it."""

    @property
    def revert_command(self) -> str:
        """It reverts the commits in between that touch these files. Others may be for other applications."""
        commits = f"{self.last_good[:SHORT]}..{self.suspect[:SHORT]}"
        paths = shlex.join(filter(None, [self.path, *self.values_files]))
        return f"git revert -m 1 $(git rev-list --first-parent {commits} -- {paths or '.'})" if self.suspect else ""

    def __str__(self) -> str:
        facts = [f"{self.repository} at {self.revision}"]
        facts += [f"path {self.path}"] if self.path else []
        facts += [f"values in {' and '.join(self.values_files)}"] if self.values_files else []
        place = f"In Git: {', '.join(facts)}"
        if not self.suspect:
            return place
        commits = f"The suspect commit is {self.suspect[:SHORT]}, and the last good one {self.last_good[:SHORT]}"
        return f"{place}. {commits}. To revert: `{self.revert_command}`"


class Commit(Value):
    """A commit that has not been pushed."""

    project: str
    """Its path on the forge, such as `shop/deploy`."""
    branch: str
    """The branch that it is to be merged into."""
    base: str
    """The commit that it was worked out on."""
    patch: str = Field(repr=False)
    """The changed lines alone, as `git apply --unidiff-zero` takes them. It is not redacted, and is never shown."""
    places: list[str] = []
    """Such as `prod/values.yaml:12 (image.tag)`. Empty for a revert."""
    reverts: str = ""
    """The suspect commit, if it reverts that because no edit gave exactly the wanted diff."""
    caveats: list[str] = []
    risk: Risk | None = None
    """That of what a revert changes besides the wanted diff."""
    fetched_by: Ref | None = None
    """The object whose status says which commit has reached the cluster."""
    synced_by: Ref | None = None
    """The Application, Kustomization or HelmRelease that applies it."""

    @property
    def summary(self) -> str:
        what = f"reverts {self.reverts[:SHORT]}" if self.reverts else f"edits {' and '.join(self.places)}"
        return f"Pawl opens a pull request into {self.branch} of {self.project}, which {what}. It never merges"


class PullRequestState(StrEnum):
    OPEN = "open"
    CONFLICTING = "conflicting"
    MERGED = "merged"
    CLOSED = "closed"


class PullRequest(Value):
    number: int
    url: str
    state: PullRequestState
    merge_commit: str = ""


class Stage(StrEnum):
    """How far one of Pawl's pull requests has come. Scripts depend on the values."""

    OPENING = "opening"
    OPEN = "open"
    MERGED = "merged"
    SYNCED = "synced"
    HELPED = "helped"
    NO_GAIN = "no_gain"
    NOT_MEASURED = "not_measured"
    CLOSED = "closed"
    CONFLICTING = "conflicting"
    STALE = "stale"
    NOT_SYNCED = "not_synced"

    @property
    def waits(self) -> bool:
        return self in (Stage.OPENING, Stage.OPEN, Stage.MERGED, Stage.SYNCED)

    @property
    def needs_a_person(self) -> bool:
        """Whether the change is in the cluster, and was judged without a gain to show for it."""
        return self in (Stage.NO_GAIN, Stage.NOT_MEASURED)

    @property
    def meaning(self) -> str:
        return {
            Stage.OPENING: "is approved, and has not been opened yet",
            Stage.OPEN: "waits for a person to merge it",
            Stage.MERGED: "is merged, and waits for the sync",
            Stage.SYNCED: "is merged and synced, and cannot be judged yet",
            Stage.HELPED: "is merged, and was measured to help",
            Stage.NO_GAIN: "is merged, and did harm or showed no gain",
            Stage.NOT_MEASURED: "is merged, but Pawl could not measure whether it helps, and proposes no revert",
            Stage.CLOSED: "was closed without a merge",
            Stage.CONFLICTING: "conflicts with its base branch, and Pawl will not judge it",
            Stage.STALE: "is stale, and Pawl will not judge it",
            Stage.NOT_SYNCED: "is merged, but was not seen to reach the cluster",
        }[self]


class PullRequestStatus(Value):
    """What has become of an approved proposal's pull request."""

    proposal: str
    stage: Stage = Stage.OPENING
    url: str = ""
    reason: str = ""
    waits_for: str = ""
    """What has to happen before a synced change can show a gain, such as `a new run of cronjob/backup`."""
    verdict: Verdict | None = None
    revert_url: str = ""
    no_revert: str = ""
    """Why there is no reverting pull request, where one is due."""
    problem: str = ""
    """What failed at Pawl's latest look. It tries again."""
    paused: list[str] = []
    """The objects whose sync Pawl has paused, and not yet resumed."""

    @property
    def event(self) -> str:
        """Its name in the audit trail and in notices."""
        return f"pull request {self.stage}"

    def __str__(self) -> str:
        stays = "" if self.stage.waits else ": resume it once Git has the repair, or use `pawl undo`"
        sentences = [
            f"{self.url or f'the pull request of {self.proposal}'} {self.stage.meaning}"
            + (self.reason and f": {self.reason}"),
            self.waits_for and f"Pawl waits for {self.waits_for}",
            self.revert_url and f"To revert it, merge {self.revert_url}",
            self.no_revert,
            f"The sync of {', '.join(self.paused)} is paused{stays}" if self.paused else "",
            self.problem and f"Pawl's last try failed: {self.problem}",
        ]
        return ". ".join(filter(None, sentences))


def commit_in(revision: str) -> str:
    """The hash in a revision as Argo CD or Flux records it, such as `main@sha1:HASH`. Empty for a chart's version."""
    found = re.search(r"(?:^|[:/])([0-9a-f]{40}|[0-9a-f]{64})$", revision)
    return found[1] if found else ""
