"""An action's writes with their classes, as a proposal would show them."""

from pawl.actions.drafts import with_risks
from tests.support.objects import preview, step


def classified(found, action, target, /, **params):
    return preview(*with_risks(found, [step(found, action, target, **params)]))
