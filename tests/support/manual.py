"""Reads the commands, links and examples out of the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"(?:^|\$\(|&& |\| )(?:[A-Z_]+=\S+ )*pawl (.*)")


def blocks(page, language):
    return [text for kind, text in _FENCED.findall(page.read_text()) if kind == language]


def example(setting):
    """The YAML example of a top-level setting."""
    [found] = [text for text in blocks(ROOT / "docs/configuration.md", "yaml") if text.startswith(f"{setting}:")]
    return found


def prose(page):
    return _FENCED.sub("", page.read_text())


def commands(page):
    """The arguments of each `pawl` in a shell block."""
    lines = [line.strip() for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    tails = [found[1].partition(')"')[0] for line in lines if (found := _COMMAND.search(line))]
    return [_up_to_the_shells_part(shlex.split(tail, comments=True)) for tail in tails]


def mentions(page):
    """The words of each `pawl ...` in running text, which may be only a part of a command."""
    return [span.split()[1:] for span in re.findall(r"`([^`]+)`", prose(page)) if re.match(r"pawl\s+[a-z-]", span)]


def _up_to_the_shells_part(words):
    return words[: next((n for n, word in enumerate(words) if word in ("&", "&&", "|", ">", ">>")), len(words))]
