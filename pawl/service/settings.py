"""The settings in force and where each came from, for `pawl config`. It asks neither the cluster nor the database."""

import os
from collections.abc import Iterator
from typing import Any

from pydantic import AnyUrl, BaseModel, Field, JsonValue, SecretStr
from pydantic_core import to_jsonable_python
from ruamel.yaml.nodes import Node

from pawl.config.durations import UNITS, Duration, as_duration
from pawl.config.error_messages import entry_of
from pawl.config.files import read_text
from pawl.config.loader import document_in
from pawl.config.settings import Secret
from pawl.domain.errors import UsageError
from pawl.domain.objects import Value
from pawl.domain.redaction import MASK, redact_text
from pawl.home import home
from pawl.service.options import Options
from pawl.tools.kube.kubeconfig import Kubeconfig

DEFAULT = "default"
MAY_HOLD_CREDENTIALS = ("extra_body", "template", "forward", "inverse")
"""The settings of free form, in which no rule could be sure to find a credential."""
SECRET_PATHS = ("service.heartbeat.url", "service.webhook.url")
"""The addresses whose path is usually their credential."""


class SettingView(Value):
    name: str
    value: JsonValue
    source: str = Field(description="A flag, a variable, a file with its line, or `default`.")


class SettingsView(Value):
    environment: list[SettingView] = Field(description="Which configuration, cluster and database are used.")
    settings: list[SettingView]


def settings_in_force(options: Options, kubeconfig_flag: bool) -> SettingsView:
    config, path = options.load_config(), options.config_file
    tree = document_in(read_text(path), str(path))[0] if path and path.is_file() else None
    found_by = "--config" if options.config_path else _variable("PAWL_CONFIG", "this directory" if path else DEFAULT)
    database = "the PostgreSQL at that URL" if os.environ.get("PAWL_DATABASE_URL") else "embedded, in the home"
    environment = [
        SettingView(name="config", value=path and str(path), source=found_by),
        *_cluster(options.context, "--kubeconfig" if kubeconfig_flag else _variable("KUBECONFIG")),
        SettingView(name="database", value=database, source=_variable("PAWL_DATABASE_URL")),
        SettingView(name="home", value=str(home()), source=_variable("PAWL_HOME", _variable("XDG_STATE_HOME"))),
    ]
    return SettingsView(environment=environment, settings=list(_settings(config, "", tree, path.name if path else "")))


def _variable(name: str, otherwise: str = DEFAULT) -> str:
    return f"${name}" if os.environ.get(name) else otherwise


def _cluster(context: str | None, source: str) -> Iterator[SettingView]:
    try:
        kubeconfig = Kubeconfig()
        chosen = kubeconfig.chosen(context)
    except UsageError as error:
        yield SettingView(name="kubeconfig", value=None, source=redact_text(str(error)))
        return
    if kubeconfig.files:
        yield SettingView(name="kubeconfig", value=kubeconfig.where, source=source)
    origin = "--context" if context else "the kubeconfig" if kubeconfig.files else "the pod"
    yield SettingView(name="context", value=chosen.name, source=origin)
    yield SettingView(name="namespace", value=chosen.namespace, source="the context")


def _settings(section: BaseModel, prefix: str, node: Node | None, file: str) -> Iterator[SettingView]:
    for key, field in type(section).model_fields.items():
        name, value, entry = prefix + key, getattr(section, key), node and entry_of(node, key)
        if isinstance(value, BaseModel) and not isinstance(value, Secret):
            yield from _settings(value, f"{name}.", entry and entry[1], file)
        elif isinstance(value, list) and value and isinstance(value[0], BaseModel):
            for index, item in enumerate(value):
                within = entry and entry_of(entry[1], str(index))
                yield from _settings(item, f"{name}[{index}].", within and within[1], file)
        else:
            line = f":{entry[0].start_mark.line + 1}" if entry else ""
            source = file + line if key in section.model_fields_set else DEFAULT
            if unit := next((each.unit for each in field.metadata if isinstance(each, Duration)), None):
                value = as_duration(value * UNITS[unit])
            shown = MASK if value and key in MAY_HOLD_CREDENTIALS else _shown(value, name)
            yield SettingView(name=name, value=shown, source=source)


def _shown(value: Any, name: str) -> JsonValue:
    match value:
        case SecretStr():
            return MASK
        case Secret():
            return value.model_dump(mode="json", exclude_none=True)
        case AnyUrl():
            user, query = f"{MASK}@" * bool(value.username or value.password), f"?{MASK}" * bool(value.query)
            path = f"/{MASK}" if name in SECRET_PATHS else redact_text(value.path or "")
            return f"{value.scheme}://{user}{value.host}:{value.port}{path}{query}"
        case dict():
            return {key: _shown(each, name) for key, each in value.items()}
        case list():
            return [_shown(each, name) for each in value]
        case str() if name.endswith(".path") and "?" in value:
            return f"{redact_text(value.partition('?')[0])}?{MASK}"
    plain: JsonValue = to_jsonable_python(value)
    return redact_text(plain) if isinstance(plain, str) else plain
