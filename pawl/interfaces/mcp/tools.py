"""Every tool that an outside agent has. Each docstring is what the agent is told of it."""

from dataclasses import dataclass
from typing import Annotated

from mcp.server.mcpserver import Context
from pydantic import Field

from pawl.agents.model.answers import Look
from pawl.domain.plans import Outsider
from pawl.interfaces.mcp.schemas import Actions, Name, Namespace, ProposalId, Reason, Skip, Target
from pawl.service.options import Options
from pawl.service.outsiders import outcomes, proposing, reading
from pawl.service.outsiders.results import (
    DATA,
    ActionsResult,
    ChangesResult,
    DiagnoseResult,
    DryRunResult,
    OutcomeResult,
    ProposalsResult,
    ProposeResult,
)


@dataclass(frozen=True)
class Tools:
    """The tools. Each public method's docstring is the description that the agent reads."""

    options: Options

    def diagnose(self, namespace: Namespace | None = None) -> DiagnoseResult:
        """Say what is wrong in a namespace, or in all of them if none is given. Start here.

        Gives the measured symptoms, and ranked causes with their evidence and any repair that Pawl would suggest."""
        return reading.diagnosis(self.options, namespace)

    def changes(
        self,
        namespace: Namespace,
        minutes: Annotated[int, Field(ge=1, le=43_200, description="How far to look back.")] = 1_440,
        name: Annotated[Name | None, Field(description="Only objects with this name.")] = None,
    ) -> ChangesResult:
        """List what changed in a namespace, when and by whom, as field diffs beside the start of the symptoms."""
        return reading.timeline(self.options, namespace, minutes * 60, name)

    def get(
        self,
        target: Annotated[Target, Field(description="KIND for a list, such as pods, or KIND/NAME for one spec.")],
        namespace: Namespace = "default",
        skip: Skip = 0,
    ) -> str:
        """List objects of any kind, or show one object's spec, like `kubectl get`. Secrets can only be listed."""
        return self._shown(namespace, Look(tool="get", target=target, skip=skip))

    def describe(self, target: Target, namespace: Namespace, skip: Skip = 0) -> str:
        """Show an object's pods, events and status, like `kubectl describe`. `get` has its spec."""
        return self._shown(namespace, Look(tool="describe", target=target, skip=skip))

    def logs(
        self,
        target: Target,
        namespace: Namespace,
        container: Annotated[Name | None, Field(description="By default, one that is not ready.")] = None,
        previous: Annotated[bool, Field(description="The log from before the last restart.")] = False,
        skip: Skip = 0,
    ) -> str:
        """Show the last 200 log lines of a pod, with repeats counted. Of a workload or Service, it picks a pod that
        does not serve, if there is one. Anyone who can reach a program may have written its log."""
        asked = Look(tool="logs", target=target, container=container, previous=previous, skip=skip)
        return self._shown(namespace, asked)

    def promql(
        self,
        query: Annotated[str, Field(min_length=1, max_length=4_000, description="$namespace is filled in.")],
        namespace: Namespace = "default",
        skip: Skip = 0,
    ) -> str:
        """Evaluate a PromQL query now, one series a line. For a history, use a subquery such as `(...)[30m:1m]`."""
        return self._shown(namespace, Look(tool="promql", target=query, skip=skip))

    def actions(self) -> ActionsResult:
        """List the typed actions that can be proposed, with the schema of each one's params. There is no other way
        to change the cluster: no free-form command or patch."""
        return reading.actions(self.options)

    def dry_run(self, namespace: Namespace, actions: Actions, context: Context) -> DryRunResult:
        """Show the diff, blast radius and warnings of some actions, or why `propose` would refuse them.

        Nothing is changed or stored, and nobody is asked."""
        return proposing.dry_run(self.options, namespace, [*actions], _caller(context, ""))

    def propose(self, namespace: Namespace, actions: Actions, reason: Reason, context: Context) -> ProposeResult:
        """Ask a person to approve some actions. This changes nothing in the cluster, and may wake whoever is on call.

        Tell your user the proposal's id. If a person approves, Pawl applies the actions, measures, and undoes them
        unless a symptom got better. So a change to a healthy namespace is not kept. Read the result with `outcome`.
        Sending the same change again gives the same proposal."""
        return proposing.propose(self.options, namespace, [*actions], _caller(context, reason))

    def outcome(
        self,
        proposal: ProposalId,
        wait_seconds: Annotated[int, Field(ge=0, le=45, description="Wait this long for it to finish.")] = 0,
    ) -> OutcomeResult:
        """Say what became of a proposal: who answered, what was measured, and what the cluster holds now.

        An approval is not a repair. Report success only if the transaction's state is `committed`."""
        return outcomes.outcome(proposal, wait_seconds)

    def proposals(self, namespace: Namespace | None = None) -> ProposalsResult:
        """List the latest 20 proposals and their outcomes, newest first, whoever made them."""
        return outcomes.recent(namespace)

    def _shown(self, namespace: str, asked: Look) -> str:
        return f"{DATA}\n{reading.look_up(self.options, namespace, asked)}"


def _caller(context: Context, reason: str) -> Outsider:
    """The calling agent, under the name that its client gave when it connected."""
    introduction = context.session.client_params
    return proposing.outsider_called(introduction.client_info.name if introduction else "", reason)
