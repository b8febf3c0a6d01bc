"""Two views as dictionaries, for the callers that still take them so."""

from pawl.domain.objects import Json
from pawl.domain.plans import Preview
from pawl.domain.reports import Report
from pawl.service.views import DryRunView, ReportView


def report_document(report: Report) -> Json:
    return ReportView.of(report).model_dump(mode="json")


def preview_document(preview: Preview) -> Json:
    return DryRunView.of(preview).model_dump()
