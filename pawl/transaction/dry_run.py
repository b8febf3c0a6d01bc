"""Turns a plan into the exact writes it would make, checked and tried as a server-side dry run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pawl.actions.conflicts import check_not_managed
from pawl.actions.drafts import steps_of, view_after, with_risks
from pawl.actions.forbidden import BINDINGS, role_bound_by
from pawl.actions.putting_back import puts_back
from pawl.actions.registry import action_for
from pawl.domain.diff import Change, apply, full_diff
from pawl.domain.errors import ClusterError, RefusedError, UsageError
from pawl.domain.objects import Json, Ref, dicts_in, labels_of
from pawl.domain.plans import DryRun, Plan, RefusedPlanError, Route, Step, Write
from pawl.domain.redaction import redact_text
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.managed_by import OwnerClaim, controllers_of_fields, is_controller, notice_on, owner_claim_on
from pawl.transaction.context import ClusterContext
from pawl.transaction.executor import FENCE_LABEL
from pawl.transaction.lease import try_leases
from pawl.transaction.pause import pause_of
from pawl.transaction.rights import check_rights
from pawl.transaction.runbook_jobs import try_jobs
from pawl.transaction.write_policy import (
    check_budgets,
    check_not_forbidden,
    check_policy,
    check_undo_is_possible,
)


def dry_run_plan(
    ctx: ClusterContext, evidence: Evidence, plan: Plan, by_person: bool, route: Route = Route.LIVE
) -> DryRun:
    """Works out, checks and dry-runs a plan's writes. Raises RefusedPlanError with as much of the diff as is known.

    Pawl sends none of a pull request's writes, so they are checked, but need no right and are not tried.
    """
    plan = plan.with_credential_variables(evidence.credential_variables)
    draft = DryRun(plan=plan, steps=[])
    try:
        check_size(ctx, len(plan.calls))
        if unread := sorted(evidence.view.forbidden & {"Pod", "Service"}):
            raise RefusedError(f"Pawl is not allowed to list any {unread[0]}, so it could not see a change do harm")
        for call in plan.calls:
            action_for(call)
        live = evidence.view.including(filter(None, (_live(ctx, evidence.view, call.target) for call in plan.calls)))
        evidence = replace(evidence, view=live)
        with _refusing_wrong_shapes(plan):
            steps = list(map(_without_empty_patches, steps_of(plan, evidence, ctx.config.timing)))
            evidence = replace(evidence, view=live.including(_bound_roles(ctx, live, steps)))
            draft = DryRun(plan=plan, steps=with_risks(evidence, steps))
            claims = list(_owner_claims(ctx, evidence.view, steps))
            git = list({str(claim.git): claim.git for claim in claims if claim.git}.values())
            draft = draft.model_copy(update={"git": git, "would_be_reverted": any(claim.forbids for claim in claims)})
            others = [claim for claim in claims if route is Route.LIVE or not claim.reverts]
            warnings, watch_for = _check(ctx, evidence, draft, others, by_person, route)
        if route is Route.PULL_REQUEST:
            return draft.model_copy(update={"warnings": warnings})
        pauses = (pause_of(ctx, *claim.reverts) for claim in claims if claim.reverts)
        draft = draft.model_copy(update={"pauses": list({write.target: write for write in pauses}.values())})
        warnings += check_rights(ctx, live.namespace, draft)
        try_leases(ctx, live.namespace, draft)
        # An admission webhook may have added to the diff, so it is the server's answer that counts.
        steps = with_risks(evidence, _try_on_server(ctx, live, draft.steps))
        edits = (write for step in steps for write in step.writes if not write.refresh)
        may_put_back = by_person and route is Route.LIVE and not plan.outsider
        is_put_back = may_put_back and all(puts_back(evidence.own_work, write) for write in edits)
        details = {"steps": steps, "warnings": warnings, "watch_for": watch_for, "puts_back": is_put_back}
        draft = draft.model_copy(update=details)
        check_not_forbidden(draft)
        return draft
    except RefusedError as error:
        raise RefusedPlanError(". ".join(map(str, [error, *draft.git])), draft) from error


def check_size(ctx: ClusterContext, actions: int) -> None:
    if actions > ctx.config.max_actions:
        raise RefusedError(
            f"{actions} actions are more than the {ctx.config.max_actions} that one transaction may take"
        )


def _live(ctx: ClusterContext, view: ClusterState, target: Ref) -> Json | None:
    """The target as it is now. Without the right to get it, its listed version still gives a diff to show."""
    try:
        return ctx.kube.get(target)
    except ClusterError as error:
        if error.status != 403:
            raise
        if target not in view.objects:
            raise RefusedError(f"Pawl is not allowed to read {target}: {error}") from error
        return view.objects[target]


@contextmanager
def _refusing_wrong_shapes(plan: Plan) -> Iterator[None]:
    """A parameter can put any JSON in any field, and Pawl reads the result before the API server has validated it."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        if not any(call.params for call in plan.calls):
            raise
        raise UsageError(
            f"the change leaves {', '.join(dict.fromkeys(plan.targets))} without a required field, or with a value "
            f"of the wrong type ({type(error).__name__}: {redact_text(str(error))[:100]})"
        ) from error


def _bound_roles(ctx: ClusterContext, view: ClusterState, steps: list[Step]) -> Iterator[Json]:
    """The roles of the bindings that the steps write. A binding's risk lies in its role."""
    for write in (write for step in steps for write in step.writes):
        view = view_after(view, [write])
        if write.target.group_kind in BINDINGS and (
            role := _live(ctx, view, role_bound_by(view.objects[write.target]))
        ):
            yield role


def _check(
    ctx: ClusterContext, evidence: Evidence, draft: DryRun, claims: list[OwnerClaim], by_person: bool, route: Route
) -> tuple[list[str], float]:
    """Applies the write policy. Returns warnings, and the seconds to watch for a controller's revert."""
    view, watch_for = evidence.view, 0.0
    warnings = [*(claim.text for claim in claims), *map(str, draft.git)]
    if not ctx.config.writes.enabled:
        raise RefusedError("writes.enabled is off in this deployment")
    check_size(ctx, len(draft.writes))
    check_policy(ctx.config.writes, evidence, draft, by_person)
    for step in draft.steps:
        for write in step.writes:
            before, view = write.body or view.objects[write.target], view_after(view, [write])
            check_not_managed(view, before, write)
            if forbidding := [claim for claim in claims if claim.forbids]:
                raise RefusedError(forbidding[0].text)
            # A rerun is owned by the CronJob that it was asked of, so it is that one's owners who count.
            owned = view.objects[step.call.target] if write.verb == "create" else before
            warnings += _respect_a_notice(view, owned, by_person)
            if route is Route.PULL_REQUEST:
                continue
            warnings += _respect_earlier_reverts(ctx, view, write, by_person)
            if controllers := controllers_of_fields(before, write.changes):
                watch_for = ctx.config.timing.controller_hold
                warnings.append(
                    f"{', '.join(sorted(controllers))} last wrote this part of {write.target}, "
                    f"so Pawl watches for a revert for {watch_for:g} s"
                )
        warnings += [*step.warnings, *check_budgets(view, step)]
        if route is not Route.PULL_REQUEST:
            check_undo_is_possible(ctx.writer, view, step)
    return list(dict.fromkeys(warnings)), watch_for


def _owner_claims(ctx: ClusterContext, view: ClusterState, steps: list[Step]) -> Iterator[OwnerClaim]:
    """Who else manages the objects that the steps edit or create."""
    for step in steps:
        for write in step.writes:
            obj, view = write.body or view.objects[write.target], view_after(view, [write])
            if write.verb == "patch" or (write.verb == "create" and write.target == step.call.target):
                # Whoever owns a workload's autoscaler, as KEDA does, owns its replicas.
                scales = any(change.path == ("spec", "replicas") for change in write.changes)
                owned = filter(None, [obj, view.autoscaler_of(obj) if scales else None])
                yield from filter(None, (owner_claim_on(ctx.kube, each, write.changes) for each in owned))


def _respect_a_notice(view: ClusterState, obj: Json, by_person: bool) -> list[str]:
    """Refuses a write that a notice asks not to have. A person is only warned."""
    if (notice := notice_on(view.workload_of(obj) or obj)) and not by_person:
        raise RefusedError(f"{notice}. Ask whoever wrote it, and then use `pawl act` or remove the annotation")
    return [notice] if notice else []


def _respect_earlier_reverts(ctx: ClusterContext, view: ClusterState, write: Write, by_person: bool) -> list[str]:
    """Refuses a write that a controller has reverted. A person is only warned."""
    paths, warnings = {change.path for change in write.changes}, []
    for entry in ctx.ledger.journal.reverted_lately(ctx.cluster, view.namespace):
        if entry.write.uid == write.uid and paths & {c.path for c in entry.write.changes} and is_controller(entry.note):
            warnings.append(f"{entry.note} changed this part of {write.target} back in {entry.transaction}")
            if not by_person:
                raise RefusedError(f"{warnings[-1]}: make the change where {entry.note} takes its values from")
    return warnings


def _try_on_server(ctx: ClusterContext, live: ClusterState, steps: list[Step]) -> list[Step]:
    """Sends the writes with `dryRun=All`.

    The server may default, normalise or mutate a value, and what it returns is what gets approved and journaled.
    """
    tried: dict[Ref, Json] = {}

    def attempt(write: Write) -> Write:
        if write.verb == "create":
            stored = ctx.writer.try_create(write.body)
            content = {key: value for key, value in stored.items() if key != "status"}
            return write.model_copy(update={"defaulted": content | {"metadata": write.body["metadata"]}})
        if write.jobs:
            try_jobs(ctx, write.target, write.jobs)
            return write
        if write.target not in live.objects:
            raise RefusedError(f"{write.target} cannot be created and changed in one plan")
        original = live.objects[write.target]
        if write.verb == "evict":
            _try_evict(ctx, write, original)
            return write
        if write.target.group_kind in (*BINDINGS, "Role", "ClusterRole"):
            _try_granting_again(ctx, original)
        before = tried.get(write.target, original)
        tried[write.target] = ctx.writer.try_patch(original, apply(before, write.changes))
        return write.model_copy(update={"changes": _as_stored(write, full_diff(before, tried[write.target]))})

    try:
        return [_without_empty_patches(s.model_copy(update={"writes": list(map(attempt, s.writes))})) for s in steps]
    except ClusterError as error:
        if error.may_have_landed or error.status == 401:
            raise
        raise RefusedError(f"the dry run failed: {error}") from error


def _as_stored(write: Write, stored: list[Change]) -> list[Change]:
    """The dry run's changes, without those that the real write would not repeat.

    Controllers keep editing status and annotations, and a dry run only pretends to allocate addresses and ports.
    """
    asked = {change.path: change.new for change in write.changes}
    if write.target.group_kind == "Service":
        ports = [each for change in stored for each in dicts_in({change.path[-1]: change.new}) if "nodePort" in each]
        given = [each for change in write.changes for each in dicts_in({change.path[-1]: change.new})]
        if {port["nodePort"] for port in ports} - {None, *(each.get("nodePort") for each in given)}:
            raise RefusedError(f"the API server would pick a node port for {write.target}: give `nodePort` as well")
    unrepeatable = ("metadata", "status", "spec.clusterIP", "spec.clusterIPs", "spec.healthCheckNodePort")
    released = [change for change in stored if change.path[0] == "spec" and change.new is None]
    return [c for c in stored if c.path in asked or c in released or not c.lies_within(unrepeatable)]


def _try_granting_again(ctx: ClusterContext, original: Json) -> None:
    """The API server lets nobody grant a right that they lack, not even to put back one that they have just removed.

    It checks all of a role or binding on any patch, so one that only adds a label shows whether an undo would pass.
    """
    labels = {**labels_of(original), FENCE_LABEL: "dry-run"}
    try:
        ctx.writer.try_patch(original, {**original, "metadata": {**original["metadata"], "labels": labels}})
    except ClusterError as error:
        if error.status != 403:
            raise
        raise RefusedError(f"Pawl could not put {Ref.of(original)} back as it is now: {error}") from error


def _try_evict(ctx: ClusterContext, write: Write, pod: Json) -> None:
    try:
        ctx.writer.try_evict(pod)
    except ClusterError as error:
        if write.refresh and error.status in (403, 429):
            by_hand = "make the change by hand, and then delete that pod"
            raise RefusedError(f"the stuck {write.target} may not be evicted ({error}): {by_hand}") from error
        raise


def _without_empty_patches(step: Step) -> Step:
    writes = [write for write in step.writes if write.verb != "patch" or write.changes]
    if all(write.refresh for write in writes):
        raise RefusedError(f"{step.call.action} would not change {step.call.target}")
    return step.model_copy(update={"writes": writes})
