"""Analysers of ConfigMaps: a value that breaks its readers, and a key that a Secret lacks."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pawl.actions.k8s.configmaps import ConfigMapFlagSet
from pawl.agents.analysers.changes import about, lately_changed, naming, revert_summary, template_cause
from pawl.agents.analysers.file_reverts import lines_changed, reversions
from pawl.agents.analysers.matching import echoed, is_cosmetic, mentions
from pawl.agents.context import WORTH_NAMING, DiagnosisContext, Repair, cause
from pawl.domain.credentials.names import is_a_credential
from pawl.domain.diff import Change
from pawl.domain.objects import Json, Ref, dig, epoch_seconds
from pawl.domain.plans import Basis, Cause
from pawl.domain.redaction import MASK, redact, redact_change
from pawl.evidence.history import (
    EarlierVersion,
    FieldManager,
    author_of,
    authors_of,
    earlier_versions_of,
    edited_at,
    is_a_repair,
)
from pawl.evidence.logs import LogPattern
from pawl.evidence.managed_by import UNDOER
from pawl.evidence.pod_warnings import missing_key_in
from pawl.evidence.pods import IMAGE_REASONS, problem_of

# How strongly each kind of record says that this very key was changed.
DIFFERS_FROM_KNOWN_GOOD, DIFFERS_FROM_MANIFEST, EDITED_ALONE, EDITED_AMONG_OTHERS, UNEDITED = 0.65, 0.55, 0.5, 0.3, 0.1
MAX_TRIED_ALONE = 3
_SETTING_NAME = re.compile(r"[A-Za-z][\w.-]{3,80}(?=[\"']?[ \t]{0,8}[:= ])")
BEFORE_ANY_READ = IMAGE_REASONS | {"Unschedulable"}


@dataclass(frozen=True)
class SuspectKey:
    """One key of a ConfigMap, and what is known about it."""

    configmap: Json
    key: str
    readers: list[Json]
    earlier: list[EarlierVersion]
    """Earlier versions of the ConfigMap, in which the key had another value."""
    author: FieldManager | None
    blame: list[LogPattern]
    variables: list[str]
    """The environment variables that take its value, and are named like credentials."""

    @property
    def ref(self) -> Ref:
        return Ref.of(self.configmap)

    def value_in(self, obj: Json) -> str | None:
        value = dig(obj, "data", self.key)
        return None if value is None else str(value)

    def shown(self, value: str | None) -> str:
        if value is None:
            return "absent"
        if is_a_credential(value, self.variables):
            return repr(MASK)
        return repr(redact(value, self.key)) if _is_short(value) else f"a text of {len(value)} characters"

    @property
    def what_is_new(self) -> str:
        old, new = self.value_in(self.earlier[0].obj), self.value_in(self.configmap)
        if _is_short(new) or is_a_credential(new, self.variables):
            return f" to {self.shown(new)}"
        changed = redact_change(Change(path=("data", self.key), old=old or "", new=new)).new or ""
        return f", and now has: {'; '.join(map(str.strip, changed.splitlines()))[:120]}" if changed.strip() else ""

    def difference_from(self, earlier_version: EarlierVersion) -> str:
        return f"it was {self.shown(self.value_in(earlier_version.obj))} in {earlier_version.source}"

    @property
    def names(self) -> list[str]:
        """Its key and, for a file, the settings in it that may have changed."""
        value = self.value_in(self.configmap) or ""
        lines = lines_changed(self.value_in(self.earlier[0].obj), value) if self.earlier else value.splitlines()[:200]
        found = [name for line in lines for name in _SETTING_NAME.findall(line[:500])]
        # In a file with no record, a plain word would match almost any line of a log.
        return [self.key, *(name for name in found if self.earlier or not name.islower() or not name.isalpha())][:50]


def _is_short(value: str | None) -> bool:
    return value is None or len(value) <= 60


def analyse_config_value(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a ConfigMap value that breaks the workloads which read it."""
    for configmap in context.candidates("ConfigMap"):
        if context.could_explain(Ref.of(configmap)):
            suspects = list(_suspects(context, configmap))
            causes = [cause for suspect in suspects for cause in _key_causes(context, suspect, suspects)]
            yield from (
                cause for cause in [*causes, *_keys_together(suspects, causes)] if cause.confidence >= WORTH_NAMING
            )


def _keys_together(suspects: list[SuspectKey], causes: list[Cause]) -> Iterator[Cause]:
    """A cause that reverts several changed keys at once. They may do harm only as a set, or each may hide the next."""
    changed = [suspect for suspect in suspects if suspect.earlier]
    firsts = [cause.repairs[0] for cause in causes if cause.repairs]
    plans = [plan for plan in firsts if plan.calls[0].params["key"] in {suspect.key for suspect in changed}]
    if len(plans) > 1:
        ref, keys = changed[0].ref, ", ".join(suspect.key for suspect in changed)
        # The readers restart once, after the last key.
        at_the_end = any(plan.calls[0].params.get("restart") for plan in plans) or None
        restarts = [*[False] * (len(changed) - 1), at_the_end]
        actions = [
            ConfigMapFlagSet(key=suspect.key, value=suspect.value_in(suspect.earlier[0].obj), restart=restart)
            for suspect, restart in zip(changed, restarts, strict=True)
        ]
        best = sorted((plan.confidence for plan in plans), reverse=True)
        yield cause(
            ref,
            f"{keys} in {ref} were changed",
            # One key at a time comes first, since that keeps the innocent ones.
            best[:MAX_TRIED_ALONE][-1] - 0.01,
            [f"{s.key}: {s.difference_from(s.earlier[0])}" for s in changed],
            [(f"return {keys} in {ref} to their earlier values", *(action.on(ref) for action in actions))],
            explains={Ref.of(reader) for suspect in changed for reader in suspect.readers},
            basis=Basis.CHANGE,
        )


def _suspects(context: DiagnosisContext, configmap: Json) -> Iterator[SuspectKey]:
    earlier_versions = earlier_versions_of(configmap, context.evidence.history)
    consumers = context.evidence.dependencies.consumers_of(configmap["metadata"]["name"])
    for key in dict.fromkeys(
        key for obj in (configmap, *(f.obj for f in earlier_versions)) for key in obj.get("data") or {}
    ):
        readers = [context.view.objects[ref] for ref in dict.fromkeys(c.workload for c in consumers if c.reads(key))]
        readers = [reader for reader in readers if context.view.pods_of(reader) and not context.only_measures(reader)]
        if readers and not is_a_repair(configmap, ("data", key)):
            records = context.earlier_versions(configmap, ("data", key), readers)
            earlier = [f for f in records if dig(f.obj, "data", key) != dig(configmap, "data", key)]
            blame = [log_pattern for reader in readers for log_pattern in context.own_errors(reader)]
            variables = context.evidence.credential_variables.get(configmap["metadata"]["name"], {}).get(key, [])
            yield SuspectKey(configmap, key, readers, earlier, author_of(configmap, ("data", key)), blame, variables)


def _key_causes(context: DiagnosisContext, suspect: SuspectKey, siblings: list[SuspectKey]) -> Iterator[Cause]:
    key, value, ref = suspect.key, suspect.value_in(suspect.configmap), suspect.ref
    record = _strength_of_record(context, suspect, siblings)
    logged = [c for reader in suspect.readers for c in context.evidence.dependencies.errors_logged_by(Ref.of(reader))]
    if record == UNEDITED and not logged:
        return  # Nothing could make it worth naming, and most keys are like this.
    pods = [pod for reader in suspect.readers for pod in context.view.pods_of(reader)]
    problems = [t for pod in pods if (t := problem_of(pod, context.view.taken_at)) and t.reason not in BEFORE_ANY_READ]
    hurt = 0.1 if problems or any(map(context.is_failing, suspect.readers)) else -0.15 * context.logs_show_failures
    timing = _timing(context, suspect, record)

    # The words inside an unedited file say little while its readers still start with it.
    names = [key] if record == UNEDITED and not problems else suspect.names
    naming = [c for c in logged if any(mentions(c.text, name) for name in names)] or _quoting(context, suspect)
    # One shared word is a weaker hint than the whole name, and still sets the order of suspects.
    echoes = not naming and any(echoed(log_pattern.text, key) for log_pattern in logged)
    confidence = record + hurt + timing + 0.3 * bool(naming) + 0.08 * echoes - 0.02 * is_cosmetic(key)
    if record == UNEDITED and any(lately_changed(context, reader, about("containers")) for reader in suspect.readers):
        confidence -= 0.1  # A stack trace names the program's own files, whatever made it fail.
    next_step = f"no earlier value of {key} is on record: ask whoever changed {ref}, or look in its source"
    repairs: list[Repair] = []
    if suspect.earlier:
        summary = f"{key} in {ref} was changed{suspect.what_is_new}"
        said = [line for reader in suspect.readers for line in context.logged_by(reader)]
        repairs = _reverts(context, suspect, said)
    elif record != UNEDITED and context.came_after_onset(edited_at(suspect.configmap, ("data", key)), suspect.readers):
        summary, confidence = f"{key} in {ref} was edited after the trouble began", WORTH_NAMING
        next_step = (
            f"the edit of {ref} may be someone's fix, or a second fault: if the symptoms don't fade, ask its author"
        )
    elif problems and record != UNEDITED and (parsable := _without_trailing_commas(value or "")):
        summary, confidence = f"{key} of {ref} is not valid JSON: it has a trailing comma", confidence + 0.1
        repairs = _ways_to_set(context, suspect, parsable, f"remove the trailing comma from {key} of {ref}")
    else:
        summary = f"{key} in {ref} is {suspect.shown(value)}, and no other value is on record"
        confidence -= 0.02
    yield cause(
        ref,
        summary,
        confidence,
        [
            *map(suspect.difference_from, suspect.earlier),
            suspect.author and f"it {suspect.author}",
            record == EDITED_AMONG_OTHERS and "no record says which keys that edit changed, so this one is a guess",
            f"it is read by {', '.join(str(Ref.of(reader)) for reader in suspect.readers)}",
            *(naming or suspect.blame)[:2],
            *problems[:1],
        ],
        repairs,
        next_step,
        explains=map(Ref.of, suspect.readers),
        basis=Basis.OBSERVED if record == UNEDITED else Basis.CHANGE,
    )


def _reverts(context: DiagnosisContext, suspect: SuspectKey, said: list[str]) -> list[Repair]:
    present = suspect.value_in(suspect.configmap)
    return [
        repair
        for earlier_version in suspect.earlier
        for text, lines in reversions(suspect.value_in(earlier_version.obj), present, said)
        for repair in _ways_to_set(
            context, suspect, text, revert_summary(suspect.key, suspect.ref, lines, earlier_version.source)
        )
    ]


def _without_trailing_commas(text: str) -> str | None:
    """The text as valid JSON, if trailing commas are all that is wrong with it."""
    mended = re.sub(r'("(?:[^"\\]|\\.)*")|,(?=\s*[]}])', r"\1", text)
    try:
        json.loads(mended)
    except (ValueError, RecursionError):
        return None
    return mended if mended != text else None


def _quoting(context: DiagnosisContext, suspect: SuspectKey) -> list[LogPattern]:
    """Log lines of any workload that quote the new value, which may travel with requests and fail them elsewhere."""
    value = suspect.value_in(suspect.configmap) or ""
    if not (suspect.earlier and 4 < len(value) <= 60 and re.search("[A-Za-z]", value)) or value.lower() == "false":
        return []
    return [c for c in context.evidence.logs.log_patterns if re.search(rf"""['"]{re.escape(value)}\\?['"]""", c.text)]


def _timing(context: DiagnosisContext, suspect: SuspectKey, record: float) -> float:
    if suspect.author is None or record == UNEDITED:
        return 0
    at = suspect.author.at
    later = [other for other in authors_of(suspect.configmap) if other.at > at and not other.manager.startswith("pawl")]
    overtaken = bool(later) and record == EDITED_AMONG_OTHERS
    return 0.1 * (context.is_timely(at) and not overtaken) - 0.2 * context.is_untimely(at)


def _strength_of_record(context: DiagnosisContext, suspect: SuspectKey, siblings: list[SuspectKey]) -> float:
    if suspect.earlier:
        return DIFFERS_FROM_KNOWN_GOOD if suspect.earlier[0].known_good else DIFFERS_FROM_MANIFEST
    configmap, author = suspect.configmap, suspect.author
    if author is None:
        return UNEDITED
    if author.manager == UNDOER:
        return EDITED_AMONG_OTHERS  # Pawl's undo has overwritten who changed it in managedFields.
    others = [other for other in authors_of(configmap) if other.manager != UNDOER]
    created = epoch_seconds(configmap["metadata"]["creationTimestamp"])
    good = [
        earlier_version.obj
        for earlier_version in earlier_versions_of(configmap, context.evidence.history)
        if earlier_version.known_good
    ]
    vouched_for = any(suspect.value_in(each) == suspect.value_in(configmap) for each in good)
    if vouched_for or (author.at <= created and (len(others) == 1 or author != others[0])):
        return UNEDITED
    if any(sibling.earlier for sibling in siblings if sibling.author == author):
        return UNEDITED  # That edit is accounted for.
    return EDITED_ALONE if sum(sibling.author == author for sibling in siblings) == 1 else EDITED_AMONG_OTHERS


def _ways_to_set(context: DiagnosisContext, suspect: SuspectKey, value: str | None, text: str) -> list[Repair]:
    """Repairs that set the key, with and without a restart. Nothing says whether a program rereads its file."""
    ref, key = suspect.ref, suspect.key
    repairs: list[Repair] = [(text, ConfigMapFlagSet(key=key, value=value).on(ref))]
    pods = [pod for reader in suspect.readers for pod in context.view.pods_of(reader)]
    mounted = any(consumer.live for consumer in context.evidence.dependencies.consumers_of(ref.name))
    changed_at = suspect.author.at if suspect.author and suspect.author.manager != UNDOER else 0
    since = [epoch_seconds(pod["metadata"]["creationTimestamp"]) >= changed_at for pod in pods]
    if mounted and suspect.earlier and any(since):
        restarting = ConfigMapFlagSet(key=key, value=value, restart=True).on(ref)
        # Pods that all date from after the change were most likely restarted to pick it up.
        repairs.insert(0 if changed_at and all(since) else 1, (f"{text}, and restart its readers", restarting))
    return repairs


def analyse_missing_secret_key(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a key that a Secret lacks. Pawl does not read a Secret, so only the kubelet can tell."""
    for workload in context.workloads:
        ref, warnings = Ref.of(workload), reversed(context.pod_warnings(workload))
        missing = {
            found: each
            for each in warnings
            if (found := missing_key_in(context.view, each)) and found[0].kind == "Secret"
        }
        for (holder, key), warning in missing.items():
            if lately_changed(context, workload, naming(key)):
                summary = f"{ref} was changed to read the key {key}, which is missing from {holder}"
                yield template_cause(context, workload, summary, 0.9, [warning], naming(key))
            else:
                summary = f"the key {key} is missing from {holder}, and the pods of {ref} cannot start without it"
                yield cause(
                    holder, summary, 0.95, [warning], next_step=f"restore {key} from its source", explains=[ref]
                )
