"""Asks for approval at the terminal. No lock is held while it waits."""

import sys
from contextlib import nullcontext

from pawl.cli.flags import invoking_user
from pawl.cli.progress import Progress
from pawl.cli.terminal import err, plain
from pawl.domain.plans import Route
from pawl.domain.reports import Report
from pawl.service import repair
from pawl.service.options import Options


def prompt_for_approvals(options: Options, report: Report) -> Report:
    """Asks about each proposal until the run ends. Without a terminal or an answer, the proposal stays waiting."""
    while (proposal := report.proposal) and not report.blocked_by and sys.stdin and sys.stdin.isatty():
        verb = (
            "Open this pull request for"
            if report.preview and report.preview.route is Route.PULL_REQUEST
            else "Apply this to"
        )
        question = f"{verb} namespace {report.namespace} in context {report.context}? [yes / no / Enter: later] "
        with options.listener.paused() if isinstance(options.listener, Progress) else nullcontext():
            err.print(plain(question, "bold"), end="")
            answer = sys.stdin.readline().strip().lower()
        if answer in ("y", "yes"):
            report = repair.approve(options, proposal, invoking_user())
        elif answer in ("n", "no"):
            report = repair.reject(proposal, invoking_user(), "at the terminal")
        elif not answer:
            break
    return report
