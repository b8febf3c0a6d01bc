"""What the pages say, and what their forms do, without a browser."""

import re

import pytest

from pawl.domain.episodes import Opening
from pawl.domain.impact import Effect
from pawl.domain.risk import Risk
from pawl.ledger.incident_search import FEW_MATCHES
from pawl.service.incident_lists import PAGE_SIZE
from tests.database.interfaces.console.scenes import repaired, tripped
from tests.support.objects import NAMESPACE, slo
from tests.support.past import HELPED, played
from tests.support.slack.incidents import CLUSTER, Trouble, cause, change


def listed(page):
    return re.findall(r'id="row-(inc-\w+)"', page.text)


def test_a_proposal_shows_its_risk_as_text(ledger, client):
    trouble = Trouble(ledger).propose(change(risk=Risk(level="guarded", reasons=["it removes a <probe>"])))
    page = client("viewer").get(f"/incidents/{trouble.id}").text
    assert ("Risk: guarded." in page, "It removes a &lt;probe&gt;" in page) == (True, True)


def test_search_finds_every_word_and_marks_drills_and_branches(ledger, client):
    viewer, port = client("viewer"), Trouble(ledger).propose()
    memory = Trouble(ledger, "deployment/loans", because=cause("loans is OOMKilled at 100% of its limit")).escalate()
    ledger.database.rows("UPDATE incidents SET parent = %s WHERE id = %s", port.id, memory.id)
    ledger.drills.register(CLUSTER, NAMESPACE, 600)
    drill = Trouble(ledger, "deployment/desk")

    def found(**query):
        return listed(viewer.get("/incidents", params=query))

    assert found() == found(q=NAMESPACE) == [drill.id, memory.id, port.id]
    assert found(q=" oomk  LOANS ") == found(q="%") == found(outcome="escalated") == [memory.id]
    assert found(q=port.proposal) == found(q="closed port", kind="real") == [port.id]
    assert (found(kind="drills"), found(q="oomkilled desk"), found(q="cleo")) == ([drill.id], [], [])
    ledger.database.rows("UPDATE incidents SET updated_at = now() - interval '1 day'")
    port.begin()
    assert found(q="cleo") == [port.id]
    for path in ("/incidents", f"/incidents/{memory.id}"):
        assert f'href="/console/incidents/{port.id}">Branch of' in viewer.get(path).text
    marked = [">Drill<" in viewer.get("/incidents", params={"kind": kind}).text for kind in ("drills", "real")]
    assert marked == [True, False]


def test_pages_of_the_list_neither_skip_nor_repeat(ledger, client):
    ledger.database.rows(
        """INSERT INTO incidents (id, cluster, namespace, key, outcome)
           SELECT 'inc-' || n, 'east', 'library', 'deployment/index', 'escalated' FROM generate_series(1, %s) n""",
        FEW_MATCHES + 1,
    )
    viewer = client("viewer")
    first = viewer.get("/incidents?q=index")
    second = viewer.get(re.search(r'href="/console([^"]+)" rel="next"', first.text)[1].replace("&amp;", "&"))
    assert (len(listed(first)), len(listed(second)), 'rel="next"' in second.text) == (PAGE_SIZE, PAGE_SIZE, True)
    assert len({*listed(first), *listed(second)}) == 2 * PAGE_SIZE
    last = viewer.get("/incidents?q=index&before=inc-10")
    assert (listed(last), 'rel="next"' in last.text) == (["inc-1"], False)


def test_the_inbox_holds_what_needs_a_person_until_it_is_answered(ledger, client):
    admin, over = client(), repaired(ledger, "deployment/desk")
    assert "Nothing is waiting" in admin.get("/").text
    breaker, waiting = tripped(ledger), Trouble(ledger, "deployment/loans").propose()
    calling = Trouble(ledger, "statefulset/archive").escalate("its Secret is gone")
    page = admin.get("/").text
    assert [each in page for each in (waiting.proposal, "Its Secret is gone", breaker.id, "<title>(3)")] == [True] * 4
    assert over.id not in page
    admin.submit(f"/incidents/{calling.id}/acknowledge")
    admin.submit(f"/breakers/{breaker.id}/reset", reason="it is mended")
    admin.submit(f"/incidents/{waiting.id}/take-over")
    page = admin.get("/")
    assert ("Nothing is waiting" in page.text, calling.id in listed(page)) == (True, True)
    assert (waiting.state, ledger.breakers.get(breaker.id).reset_by) == ("superseded", "admin (console)")
    assert admin.submit(f"/incidents/{waiting.id}/look").status_code == 409
    admin.submit(f"/incidents/{calling.id}/look")
    admin.submit(f"/incidents/{waiting.id}/hand-back")
    assert (calling.events[-1], waiting.events[-1]) == ("look asked for", "snooze ended")


def test_the_inbox_says_when_pawl_cannot_see(service, client):
    viewer = client("viewer")
    Trouble(service.ledger, cluster="west").escalate()
    service.until(lambda: "Part of Pawl is failing" in viewer.get("/").text, "the watcher to miss its cluster")


def test_a_stale_answer_is_told_what_happened(ledger, client):
    approver, answered = client("approver"), Trouble(ledger).propose().begin()
    expired = Trouble(ledger, "deployment/loans").propose(expiry=0)
    for trouble, says in [(answered, "already approved by cleo"), (expired, "has expired")]:
        late = approver.submit(f"/proposals/{trouble.proposal}/approve")
        assert (late.status_code, says in late.text, "changed nothing" in late.text) == (409, True, True)


def test_an_undo_covers_only_what_was_confirmed(ledger, client):
    approver, trouble = client("approver"), repaired(ledger)
    path, confirmed = f"/incidents/{trouble.id}/undo", trouble.record.id
    trouble.propose(change(old=8080, new=8443)).resolve()
    assert [approver.submit(path, confirmed=each).status_code for each in ("", confirmed)] == [409, 409]
    assert "undo asked for" not in trouble.events


def test_a_page_that_refreshes_itself_has_not_been_seen(ledger, client):
    viewer, trouble = client("viewer"), Trouble(ledger).propose()
    ledger.database.rows("UPDATE proposals SET seen = false")
    for headers, seen in [({"Pawl-Poll": "1"}, False), ({}, True)]:
        page = viewer.get(f"/incidents/{trouble.id}", headers=headers).text
        assert ledger.proposals.get(trouble.proposal).seen is seen
    assert ("Answering takes the role approver" in page, "/approve" in page) == (True, False)
    assert ("was not recorded" in page, "No dependency graph" in page, "<svg" in page) == (True, True, False)


def test_marks_and_grants_show_in_calibration_and_autonomy(ledger, client):
    admin, [diagnosis] = client(), ledger.diagnoses.of(played(ledger, HELPED).id)
    assert "<dd>0.010</dd>" in admin.get("/calibration").text
    admin.submit(f"/diagnoses/{diagnosis.id}/wrong", cause="deployment/loans", note="a leak")
    assert "<dd>0.810</dd>" in admin.get("/calibration").text
    scope = {"namespace": NAMESPACE, "action": "k8s.scale"}
    assert admin.submit("/autonomy/grant", **scope).status_code == 400
    assert (
        "annot tell whether the namespace library exists" in admin.submit("/autonomy/grant", **scope, reason="x").text
    )
    Trouble(ledger, cluster="west").conclude("healthy")
    assert "Granted by admin (console)" in admin.submit("/autonomy/grant", **scope, reason="it is safe").text
    assert "Granted by" not in admin.submit("/autonomy/revoke", **scope).text


def test_the_post_mortem_is_the_same_everywhere_and_keeps_text_as_text(service, ledger, client):
    trouble = repaired(ledger)
    trouble.cause = cause("<img src=x> [a](b)", ["one\n# two | `three`"]).model_copy(update={"name": "desk"})
    trouble.propose(change(old="a\nb", new="a\n```\npassword=hunter2")).escalate("token=hunter2 was refused")
    download = client("viewer").get(f"/incidents/{trouble.id}/postmortem.md")
    text = download.text
    assert download.headers["Content-Disposition"] == f'attachment; filename="{trouble.id}.md"'
    assert text == service.get(f"incidents/{trouble.id}/postmortem")["markdown"]
    assert text == service.pawl("show", trouble.id, "--markdown").stdout
    for line in [
        "- Peak symptom score (0 is healthy): 2.5",
        r"### \<img src=x\> \[a\](b)",
        r"- one \# two \| `three`",
        "````diff",
        "+ spec.ports[port=80].targetPort: 8081",
        "- Pre-flight checks: not tried before: passed; no breaker is open: passed; still needed: passed; "
        "dry run as approved: passed",
    ]:
        assert line in text.splitlines()
    assert "hunter2" not in text


def test_impact_is_on_the_inbox_the_page_and_in_the_api_and_the_commands(service, ledger, client):
    waiting, calling = Trouble(ledger).propose(), Trouble(ledger, "deployment/loans").escalate()
    for trouble, failed in ((waiting, 29), (calling, 100)):
        reading = slo(1, requests={"total": 100, "failed": failed})
        ledger.episodes.measure(trouble.id, Effect.of(reading, None, "purchases"), None)
    viewer, said = client("viewer"), "29% of purchases fail, for less than a minute"
    inbox, story = viewer.get("/").text, service.get(f"incidents/{waiting.id}")
    assert (said in inbox, "100% of purchases fail" in inbox) == (True, True)
    assert said in viewer.get(f"/incidents/{waiting.id}").text
    assert (story["impact"]["text"], story["impact"]["latest"]["share"]) == (said, 0.29)
    assert story["responder"] == {"kind": "proposal", "name": waiting.proposal}
    assert said in " ".join(service.pawl("status").stdout.split())


def test_approve_is_not_offered_while_writes_are_stopped(ledger, client):
    admin, trouble = client(), Trouble(ledger).propose()
    assert "You stopped all writes" in admin.submit("/stop").text
    assert "admin (console) had already stopped" in client("approver").submit("/stop").text
    pages = ("/", f"/incidents/{trouble.id}")
    assert [("/approve" in text, "/reject" in text) for text in (admin.get(p).text for p in pages)] == [
        (False, True)
    ] * 2
    assert admin.submit(f"/proposals/{trouble.proposal}/approve").status_code == 409
    admin.submit("/resume")
    assert [("/approve" in text, "were stopped" in text) for text in (admin.get(p).text for p in pages)] == [
        (True, False)
    ] * 2


def test_search_finds_symptoms_evidence_changed_fields_and_phrases_but_no_credential(ledger, client):
    viewer, port = client("viewer"), Trouble(ledger).propose()
    pull = Trouble(ledger, "deployment/loans", because=cause("it cannot start", ["ErrImagePull,\n token=hunter2"]))
    ledger.episodes.add(pull.id, Opening(symptoms=["SLO checkout-errors is at 29%"]))
    pull.escalate()

    def found(text):
        return listed(viewer.get("/incidents", params={"q": text}))

    assert found("errimagepull") == found("checkout-errors") == found('"ErrImagePull, token" loans') == [pull.id]
    assert found("targetPort") == found("“closed  port”") == found('"closed port') == [port.id]
    assert found('"port closed"') == found("hunter2") == []


def test_a_mistake_is_shown_in_its_form_unless_that_has_gone(ledger, client):
    admin, trouble = client(), Trouble(ledger).propose()
    [diagnosis] = ledger.diagnoses.of(incident := played(ledger, HELPED).id)
    grant = {"namespace": "No Such", "action": "k8s.scale", "reason": "my <text>"}
    for page, path, fields, says in [
        (f"/incidents/{incident}", f"/diagnoses/{diagnosis.id}/wrong", {"note": "my <text>"}, "give that too"),
        ("/controls", "/autonomy/grant", grant, "<option selected>k8s.scale"),
    ]:
        address = re.search(r'name="page" value="([^"]+)"', admin.get(page).text)[1]
        answer = admin.submit(path, page=address, **fields)
        form = re.search(rf'(?s)<form id="form{path}".*?</form>', answer.text)[0]
        assert (answer.status_code, 'role="alert"' in form, says in form) == (400, True, True)
        assert ("my &lt;text&gt;" in form, answer.text.count("my &lt;text&gt;")) == (True, 1)
    search = admin.get("/incidents", params={"q": (text := " ".join("abcdefghijk"))})
    assert (search.status_code, f'value="{text}"' in search.text, "10 words" in search.text) == (400, True, True)
    late = admin.submit(f"/proposals/{trouble.begin().proposal}/reject", page="/console/", reason="no")
    assert (late.status_code, "already approved" in late.text, "changed nothing" in late.text) == (409, True, True)


@pytest.mark.parametrize(("confidence", "rating"), [(0.4, "Only a guess"), (0.95, "Likely cause")])
def test_a_guess_does_not_look_like_a_finding(ledger, client, confidence, rating):
    trouble = Trouble(ledger, because=cause().model_copy(update={"confidence": confidence})).propose()
    for path in ("/", "/incidents", f"/incidents/{trouble.id}"):
        assert set(re.findall("Only a guess|Likely cause", client("viewer").get(path).text)) == {rating}, path
