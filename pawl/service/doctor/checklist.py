"""Runs the doctor's checks in order. One that fails stops only those that depend on it, and they say so."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from pawl.actions.registry import registry
from pawl.config import Config
from pawl.domain.errors import PawlError, UsageError
from pawl.service.doctor.cluster import ConnectedCluster, check_requests, check_runbooks, choose_namespaces, connect
from pawl.service.doctor.database import check_database
from pawl.service.doctor.forge import check_forge
from pawl.service.doctor.model import check_model
from pawl.service.doctor.rbac import check_rights
from pawl.service.doctor.results import CheckStatus, DoctorCheck
from pawl.service.doctor.telemetry import check_jaeger, check_prometheus
from pawl.service.options import Options
from pawl.tools.kube.resources import checked_name

Checker = Callable[[Config], Iterable[DoctorCheck]]

CONFIGURATION = "configuration"


def run_checks(options: Options, namespaces: Sequence[str], interfaces: dict[str, Checker]) -> Iterator[DoctorCheck]:
    """Runs all checks. `interfaces` adds those that the layer above defines, by name."""
    for namespace in namespaces:
        checked_name(namespace)
    config, loading = _load(options)
    yield loading
    yield from check_autonomy(config or Config())
    cluster, reaching = connect(options.context)
    yield reaching
    covered: list[str] = []
    if cluster is None:
        yield DoctorCheck("rights", CheckStatus.UNCHECKED, "the cluster has to answer first")
    else:
        yield from _guarded("rights", _check_places(cluster, config, namespaces, covered))
    yield from _guarded("database", check_database())
    kube = cluster.kube if cluster else None
    checkers: dict[str, Checker] = {
        "prometheus": lambda config: check_prometheus(config, kube, covered),
        "jaeger": lambda config: check_jaeger(config, kube),
        "checks": lambda config: check_requests(config, kube),
        "runbooks": lambda config: check_runbooks(config, kube),
        "git": lambda config: check_forge(config, kube, covered),
        "model": check_model,
        **interfaces,
    }
    for name, checker in checkers.items():
        if config is None:
            yield DoctorCheck(name, CheckStatus.UNCHECKED, "the configuration has to load first")
        else:
            yield from _guarded(name, checker(config))


def exit_code(checks: Sequence[DoctorCheck]) -> int:
    failed = {check.name for check in checks if check.status is CheckStatus.FAILED}
    return UsageError.exit_code if CONFIGURATION in failed else 3 if failed else 0


def check_autonomy(config: Config) -> Iterator[DoctorCheck]:
    """A rule with a misspelt action holds nothing back."""
    for rule in config.autonomy.rules:
        if not any(fnmatchcase(name, rule.action) for name in registry()):
            detail = f"no action is named {rule.action!r}, so its `{rule.level}` rule has no effect"
            yield DoctorCheck("autonomy", CheckStatus.WARNING, detail, "`pawl actions` lists the names.")


def _load(options: Options) -> tuple[Config | None, DoctorCheck]:
    path = options.config_file
    try:
        config = options.load_config()
    except UsageError as error:
        fix = "Correct the file, or draft a new one with `pawl init`. `pawl schema` prints every setting."
        return None, DoctorCheck(CONFIGURATION, CheckStatus.FAILED, str(error), fix)
    if path is None:
        fix = "Name a file with --config or PAWL_CONFIG. `pawl init` drafts one."
        return config, DoctorCheck(CONFIGURATION, CheckStatus.OFF, "no file is given, so the defaults apply", fix)
    return config, DoctorCheck(CONFIGURATION, CheckStatus.OK, f"{path} is valid")


def _check_places(
    cluster: ConnectedCluster, config: Config | None, asked: Sequence[str], covered: list[str]
) -> Iterator[DoctorCheck]:
    """Adds the namespaces that it chose to `covered`."""
    namespaces, findings = choose_namespaces(cluster, config or Config(), asked)
    covered += namespaces
    yield from findings
    yield from check_rights(cluster, config, namespaces, whole_service=not asked)


def _guarded(name: str, checks: Iterable[DoctorCheck]) -> Iterator[DoctorCheck]:
    try:
        yield from checks
    except PawlError as error:
        fix = "Run `pawl doctor` again, since the checks of this part were cut short."
        yield DoctorCheck(name, CheckStatus.FAILED, str(error), fix)
