"""Renders the console's Jinja templates. Every value that is put into one is escaped."""

import json
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

from pawl.domain.forks import ReceiptState
from pawl.domain.redaction import printable
from pawl.interfaces.web import CONSOLE_PATH, MAX_REMARK
from pawl.service import diffs, summaries
from pawl.service.forks.gates import effect_in_words
from pawl.service.forks.steps import title_of

TONES = {
    "good": {"healthy", "resolved", "committed", "recovered", "harmless", "passed", "auto", "verified"},
    "info": {"resume_ready"},
    "wait": {
        "awaiting_approval",
        "awaiting_merge",
        "pending",
        "approved",
        "improved",
        "open",
        "unhealthy",
        "inconclusive",
    },
    "bad": {
        *("escalated", "regressed", "closed", "undo_failed", "undone_degraded", "undo_conflict"),
        *("reverted_by_controller", "applied_no_undo"),
        *set(ReceiptState) - {ReceiptState.RESUME_READY, ReceiptState.VERIFIED},
    },
}


def render(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(context), status)


def _tone(state: str) -> str:
    return next((tone for tone, states in TONES.items() if state in states), "plain")


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _as_yaml(value: Any) -> str:
    plain = json.loads(json.dumps(value))  # YAML's safe dumper takes no enum.
    return yaml.safe_dump(plain, allow_unicode=True, sort_keys=False, width=1_000)


def _shown(value: Any) -> Any:
    """Replaces control characters in a template's values, since they could make text read as something else."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader("pawl.interfaces.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"root": CONSOLE_PATH, "max_remark": MAX_REMARK, "diffs": diffs, "summaries": summaries}
_templates.filters |= {
    "tone": _tone,
    "as_yaml": _as_yaml,
    "words": summaries.in_words,
    "utc": summaries.in_utc,
    "capital": _capital,
    "sentence": lambda text: _capital(text) if text.partition(" ")[0].isalpha() else text,
    "step": title_of,
    "effect": effect_in_words,
    "percent": "{:.0%}".format,
}
