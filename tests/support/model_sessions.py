"""A model's session over made-up evidence, with no cluster behind it."""

from pawl.agents import pipeline
from pawl.agents.llm.session import ModelSession
from pawl.config import Config
from pawl.domain.errors import ClusterError
from pawl.domain.signals import Weights
from pawl.evidence.collector import Collector
from tests.support.cases import FAILING, desk, index
from tests.support.objects import evidence, service, workload


class ReaderStandIn:
    """It may not use discovery, and knows only the objects that it is given."""

    def __init__(self, known):
        self.get = {ref: {"kind": ref.kind} for ref in known}.get

    def list_all(self, *_):
        return []

    @property
    def discovery(self):
        raise ClusterError("forbidden", 403)


def library(*more, logs=FAILING):
    """The desk calls the index, which fails. The mailer has nothing to do with them."""
    objects = (desk(), index({7700: "api"}), service("index", (80, "api")), workload("mailer"), *more)
    return evidence(*objects, errors=1, logs=logs)


def session_on(found, elsewhere=(), **more):
    analysis = pipeline.assess(found, Weights())
    return ModelSession(Collector(ReaderStandIn(elsewhere), Config()), analysis.context, analysis.causes, **more)
