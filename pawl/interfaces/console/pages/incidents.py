"""The inbox, the list of incidents, and each incident's tabs."""

from typing import Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from pawl.domain.objects import Json
from pawl.domain.states import Outcome
from pawl.interfaces.console.drawing.dependencies import drawing_of
from pawl.interfaces.console.drawing.severity import plot_of
from pawl.interfaces.console.visits import Viewer, Visit
from pawl.service import overview, searching
from pawl.service.headlines import OVER, headline, is_dormant, undo_is_queued
from pawl.service.inbox import inbox
from pawl.service.ledger_documents import story_document
from pawl.service.lookup import incident_of
from pawl.service.postmortem import markdown_of, postmortem
from pawl.service.retelling import moments_of

TABS = {"": "Overview", "/run": "Run", "/branches": "Branches", "/audit": "Audit trail", "/postmortem": "Post-mortem"}
"""The title of each tab, by its path below the incident's."""
TONES = {"🚨": "bad", "✅": "good", "❔": "plain", "👤": "plain", "🌱": "plain"}
DRILLS = {"": None, "real": False, "drills": True}

router = APIRouter()


def story_for(visit: Visit, subject: str) -> Json:
    """The incident's story. Unless the request is a poll, its pending proposal is marked as seen."""
    return story_document((overview.story_of if visit.is_poll else overview.show)(visit.ledger, subject))


def incident_page(visit: Visit, story: Json, template: str, tab: str, **context: Any) -> Response:
    """Renders one tab of an incident, from a template that extends `incident.html`."""
    sign, words = headline(story)
    standing = {
        "words": words,
        "tone": TONES.get(sign, "wait"),
        "is_over": story["outcome"] in OVER or is_dormant(story),
        "is_dormant": is_dormant(story),
        "undo_is_queued": undo_is_queued(story),
    }
    tabs = TABS | ({"/receipt": "Receipt"} if story["parent"] else {})
    return visit.page(template, story=story, standing=standing, tabs=tabs, tab=tab, **context)


@router.get("/")
def inbox_page(visit: Viewer) -> Response:
    troubles = {chore.name: trouble for chore in visit.request.app.state.roster.chores if (trouble := chore.trouble)}
    return visit.page("inbox.html", inbox=inbox(visit.ledger), troubles=troubles)


@router.get("/incidents")
def incidents_page(
    visit: Viewer,
    q: str = "",
    outcome: Outcome | Literal[""] = "",
    kind: Literal["", "real", "drills"] = "",
    before: str = "",
) -> Response:
    found = searching.search(visit.ledger, q, outcome or None, DRILLS[kind], before or None)
    asked = {"q": q, "outcome": outcome, "kind": kind}
    return visit.page(
        "incidents.html",
        incidents=found["items"],
        asked=asked,
        outcomes=list(Outcome),
        max_length=searching.MAX_LENGTH,
        newest=before and urlencode(asked),
        older=found["next"] and urlencode({**asked, "before": found["next"]}),
    )


@router.get("/incidents/{incident}")
def overview_page(visit: Viewer, incident: str) -> Response:
    story, pictures = story_for(visit, incident), visit.ledger.pictures
    moments, graph = moments_of(visit.ledger, story), pictures.graph(story["id"])
    plot, drawing = plot_of(pictures.severities(story["id"]), moments), graph and drawing_of(graph)
    return incident_page(visit, story, "overview.html", "", moments=moments, plot=plot, graph=graph, drawing=drawing)


@router.get("/incidents/{incident}/audit")
def audit_page(visit: Viewer, incident: str) -> Response:
    return incident_page(visit, story_for(visit, incident), "audit.html", "/audit")


@router.get("/incidents/{incident}/postmortem")
def postmortem_page(visit: Viewer, incident: str) -> Response:
    story = story_for(visit, incident)
    return incident_page(visit, story, "postmortem.html", "/postmortem", markdown=markdown_of(visit.ledger, story))


@router.get("/incidents/{incident}/postmortem.md")
def postmortem_file(visit: Viewer, incident: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{incident_of(visit.ledger, incident).id}.md"'}
    return Response(postmortem(visit.ledger, incident), headers=headers, media_type="text/markdown")
