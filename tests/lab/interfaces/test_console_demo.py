"""`pawl demo --serve`, from its link to a repair and its undo, on the real lab."""

import json
import secrets

import pytest
from playwright.sync_api import expect

from pawl.drills import lab as labs
from pawl.drills import shop
from tests.support.console import Client, chromium, tab
from tests.support.pawl import Pawl

PATIENCE = 600


@pytest.fixture
def demo(tmp_path, database_url):
    lab, namespace = labs.up(), f"t-{secrets.token_hex(4)}"
    process = Pawl(tmp_path, lab.kubeconfig, database_url, namespace).start(
        "demo", "--serve", "-n", namespace, "--json"
    )
    try:
        labs.wait_until(lambda: process.popen.poll() is not None or "}" in process.stdout, "the link", PATIENCE)
        assert process.popen.poll() is None, process.stderr
        yield lab, namespace, json.loads(process.stdout)
    finally:
        process.popen.terminate()
        process.wait()
        shop.remove(lab, namespace)
    assert process.status == 0


@pytest.mark.thorough
def test_the_demo_waits_for_an_approval_whose_repair_can_be_undone(demo):
    lab, namespace, invitation = demo
    url = invitation["console"].removesuffix("/console/")
    with chromium() as browser, tab(browser, url) as page:
        page.goto(invitation["link"])
        expect(page.locator("#standing")).to_have_text("Waiting for approval")
        expect(page.locator(".node.lit title")).to_have_text("cart: Service · cause")
        assert Client(url).get(invitation["link"].partition("/console")[2]).status_code == 401
        assert shop.probe(lab, namespace) == 0

        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#standing")).to_have_text("Resolved", timeout=PATIENCE * 1000)
        expect(page.locator(".gates .good")).to_have_count(4)
        assert shop.probe(lab, namespace) == 1

        page.get_by_role("link", name="Undo…").click()
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("g.mark.undo, g.mark.trouble")).to_have_count(1, timeout=PATIENCE * 1000)
        assert lab.read(f"/api/v1/namespaces/{namespace}/services/cart")["spec"]["ports"][0]["targetPort"] == 9090
