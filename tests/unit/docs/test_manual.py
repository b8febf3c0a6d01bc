"""The manual against the product. tests/lab/docs/test_manual.py runs its first commands for real."""

import re

import pytest
import typer
import yaml

from pawl.actions.registry import registry
from pawl.cli.main import app
from pawl.config import Config
from tests.support import manual

PAWL = typer.main.get_command(app)
each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


def command_named(words):
    command, rest = PAWL, list(words)
    while rest and rest[0] in getattr(command, "commands", {}):
        command = command.commands[rest.pop(0)]
    return command, rest


def test_the_manual_shows_every_command():
    shown = {tuple(words[:1]) for page in manual.PAGES for words in (*manual.commands(page), *manual.mentions(page))}
    assert [name for name in PAWL.commands if (name,) not in shown] == []


@each_page
def test_each_example_is_a_command_that_pawl_takes(page):
    for words in manual.commands(page):
        command, rest = command_named(words)
        assert not (hasattr(command, "commands") and rest and not rest[0].startswith("-")), words
        if not {"--help", "--install-completion", "--show-completion"} & set(rest):
            command.make_context(" ".join(words), rest)


@each_page
def test_each_mention_names_a_command_and_flags_that_exist(page):
    for words in manual.mentions(page):
        command, rest = command_named(words)
        meant = [command, *(getattr(command, "commands", {}).values() if command is not PAWL else ())]
        flags = {"--help", *(flag for each in meant for param in each.params for flag in param.opts)}
        assert command is not PAWL or rest[0] in flags, words
        assert set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", " ".join(rest))) <= flags, words


@each_page
def test_each_example_of_the_configuration_loads(page):
    for example in map(yaml.safe_load, manual.blocks(page, "yaml")):
        if isinstance(example, dict) and next(iter(example)) in Config.model_fields:
            Config.model_validate({"prometheus": {"url": "http://127.0.0.1:9090"}} | example)


@each_page
def test_each_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", manual.prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", manual.prose(path), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_each_page_can_be_reached_from_the_readme():
    benchmark = manual.ROOT / "docs/contributing/benchmark.md"
    linked = {
        page.parent / target
        for page in (manual.ROOT / "README.md", benchmark)
        for target in re.findall(r"\]\(([^)#]+)", manual.prose(page))
    }
    assert [page.name for page in manual.PAGES[1:] if page not in linked] == []


def test_the_reference_lists_every_action_with_its_parameters():
    rows = (manual.ROOT / "docs/reference/actions.md").read_text().replace("|\n| | |", "")
    for name, action in registry().items():
        [row] = [line for line in rows.splitlines() if line.startswith(f"| `{name}` |")]
        assert [each for each in action.model_fields if f"`{each}`" not in row] == [], name


def test_the_pages_that_the_configuration_files_name_exist():
    files = [*(manual.ROOT / "configs").rglob("*.yaml"), *(manual.ROOT / "configs").rglob("*.txt")]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [page for page in named if not (manual.ROOT / page).exists()] == []
