"""Repairs inside an application, as its operators declare them."""

import re
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from pawl.config.section import Namespace, Seconds, Section
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig


def _valid_workload(target: str) -> str:
    word, _, name = target.partition("/")
    kinds = [kind for kind in WORKLOAD_KINDS if kind.lower() == word.lower()]
    if not kinds or not re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", name):
        raise ValueError("expected deployment/NAME, statefulset/NAME or daemonset/NAME")
    return f"{kinds[0]}/{name}"


def _valid_pod_template(template: Json) -> Json:
    containers = dig(template, "spec", "containers")
    if not (isinstance(containers, list) and containers and all(isinstance(each, dict) for each in containers)):
        raise ValueError("expected a pod template, with spec.containers")
    return template


def _compilable(pattern: Any) -> Any:
    """Rejects a pattern that overflows the regex compiler. Pydantic itself catches only re.error."""
    try:
        with suppress(re.error, TypeError):
            re.compile(pattern)
    except (OverflowError, RecursionError) as error:
        raise ValueError("is too large or too deeply nested for a regular expression") from error
    return pattern


class RunbookSymptom(Section):
    log: Annotated[re.Pattern[str], BeforeValidator(_compilable)] | None = None
    alert: str | None = None

    @model_validator(mode="after")
    def _has_log_or_alert(self) -> Self:
        if self.log is None and not self.alert:
            raise ValueError("give log, alert or both")
        return self


class Runbook(Section):
    name: str = Field(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")
    namespace: Namespace
    summary: str = Field(min_length=1, max_length=200)
    target: Annotated[str, AfterValidator(_valid_workload)]
    symptom: RunbookSymptom
    template: Annotated[dict[str, JsonValue], AfterValidator(_valid_pod_template)]
    forward: list[str] = Field(min_length=1)
    inverse: list[str] = Field(min_length=1)
    timeout: int = Field(default=60, ge=1, le=3_600)
    takes_effect_in: Seconds = 15

    @property
    def workload(self) -> Ref:
        kind, name = self.target.split("/")
        return Ref(kind=kind, namespace=self.namespace, name=name)
