"""Hashes of what decides how a run thinks, apart from its evidence."""

from functools import cache

from pawl.actions.registry import registry
from pawl.agents.model.answers import Look
from pawl.agents.model.roles import instructions
from pawl.config import Config
from pawl.domain.advice import Task
from pawl.domain.plans import digest
from pawl.orchestrator.graph import ROUTES


def pins_of(config: Config, namespace: str) -> dict[str, str]:
    """Hashes the configuration that decides what a run concludes. Credentials and timeouts do not, and are left out.

    Checkpoints store these hashes. They cover the names of the graph's nodes, the actions' docstrings, and the name
    and docstring of the lookup's schema: changing any of them makes forks of earlier runs `config_unpinned`.
    """
    model = config.model
    declared = config.model_dump(mode="json", include={"slos", "runbooks"})
    own = [each for each in (*declared["slos"], *declared["runbooks"]) if each["namespace"] == namespace]
    return {
        "model": digest(model and model.model_dump(mode="json", include={"name", "url", "extra_body"})),
        "prompts": digest(model and _prompts()),
        "tools": digest([list(registry()), own, bool(config.prometheus), bool(config.jaeger)]),
        "routing": digest([ROUTES, config.max_attempts, model and [model.consult, model.max_steps, model.max_tokens]]),
    }


@cache
def _prompts() -> list[object]:
    return [*map(instructions, Task), Look.model_json_schema()]
