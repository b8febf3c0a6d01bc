"""The checks, in order. One that fails stops only those that depend on it, and they say so."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pawl.config import Config, locate
from pawl.domain.errors import PawlError, UsageError
from pawl.service.checkup.checks import Check, Status
from pawl.service.checkup.cluster import Cluster, check_runbooks, choose_namespaces, connect
from pawl.service.checkup.database import check_database
from pawl.service.checkup.metrics import check_jaeger, check_prometheus
from pawl.service.checkup.model import check_model
from pawl.service.checkup.requests import check_requests
from pawl.service.checkup.rights import check_rights
from pawl.service.options import Options
from pawl.tools.resources import checked_name

Examiner = Callable[[Config], Iterable[Check]]

CONFIGURATION = "configuration"


def examine(options: Options, namespaces: Sequence[str], interfaces: dict[str, Examiner]) -> Iterator[Check]:
    """Runs all checks. `interfaces` adds those that the layer above defines, by name."""
    for namespace in namespaces:
        checked_name(namespace)
    config, loading = _load(options)
    yield loading
    cluster, reaching = connect(options.context)
    yield reaching
    covered: list[str] = []
    if cluster is None:
        yield Check("rights", Status.UNCHECKED, "the cluster has to answer first")
    else:
        yield from _guarded("rights", _check_places(cluster, config, namespaces, covered))
    yield from _guarded("database", check_database())
    kube = cluster.kube if cluster else None
    examiners: dict[str, Examiner] = {
        "prometheus": lambda config: check_prometheus(config, kube, covered),
        "jaeger": lambda config: check_jaeger(config, kube),
        "checks": lambda config: check_requests(config, kube),
        "runbooks": lambda config: check_runbooks(config, kube),
        "model": check_model,
        **interfaces,
    }
    for name, examiner in examiners.items():
        if config is None:
            yield Check(name, Status.UNCHECKED, "the configuration has to load first")
        else:
            yield from _guarded(name, examiner(config))


def exit_code(checks: Sequence[Check]) -> int:
    failed = {check.name for check in checks if check.status is Status.FAILED}
    return UsageError.exit_code if CONFIGURATION in failed else 3 if failed else 0


def _load(options: Options) -> tuple[Config | None, Check]:
    path = locate(options.config_path)
    try:
        config = options.load_config()
    except UsageError as error:
        fix = "Correct the file, or draft a new one with `pawl init`. `pawl schema` prints every setting."
        return None, Check(CONFIGURATION, Status.FAILED, str(error), fix)
    if path is None:
        fix = "Name a file with --config or PAWL_CONFIG. `pawl init` drafts one."
        return config, Check(CONFIGURATION, Status.OFF, "no file is given, so the defaults apply", fix)
    return config, Check(CONFIGURATION, Status.OK, f"{path} is valid")


def _check_places(cluster: Cluster, config: Config | None, asked: Sequence[str], covered: list[str]) -> Iterator[Check]:
    """Adds the namespaces that it chose to `covered`."""
    namespaces, findings = choose_namespaces(cluster, config or Config(), asked)
    covered += namespaces
    yield from findings
    yield from check_rights(cluster, config, namespaces, whole_service=not asked)


def _guarded(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except PawlError as error:
        fix = "Run `pawl doctor` again, since the checks of this part were cut short."
        yield Check(name, Status.FAILED, str(error), fix)
