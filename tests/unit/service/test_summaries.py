import pytest

from pawl.domain.objects import Ref
from pawl.service.summaries import diagnosis_of
from pawl.service.views import DiagnosisView, StoryView
from tests.support.cases import cause


@pytest.mark.parametrize("kind", ["Deployment", "Rollout.argoproj.io"])
def test_the_diagnosis_to_mark_is_the_one_that_named_the_likeliest_cause(kind):
    culprit = Ref.to(kind, "library", "index")
    named, later = (DiagnosisView.model_construct(cause=name) for name in (str(culprit), "service/desk"))
    story = StoryView.model_construct(causes=[cause(culprit, "it is down", 0.9, [])], diagnoses=[named, later])
    assert diagnosis_of(story) is named
