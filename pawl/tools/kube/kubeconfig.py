"""Reads kubeconfig files and client certificates by kubectl's rules, so that both mean the same cluster."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from urllib3.util import create_urllib3_context

from pawl.config import explain
from pawl.config.files import check_yaml_limits, expand_user, odd_spaces_in, read_text
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json

MAX_BYTES = 20_000_000
MOST_NAMED = 10
SECTIONS = ("context", "cluster", "user")
FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

Word = Annotated[str, Field(pattern=r"^[!-~]*$")]


class _Entry(BaseModel):
    """Checks the keys whose wrong type the client library would misread, or fail on in the middle of a request."""

    model_config = ConfigDict(strict=True, alias_generator=lambda name: name.replace("_", "-"))


class _Cluster(_Entry):
    server: Word
    proxy_url: Word = ""
    tls_server_name: Word = ""
    insecure_skip_tls_verify: bool = False


class _User(_Entry):
    token: Word = ""


@dataclass(frozen=True)
class KubeContext:
    name: str
    namespace: str
    cluster: Json
    user: Json


class Kubeconfig:
    """The merged kubeconfig files. As in kubectl, the first file to set a value wins.

    The client library's own merge takes the last `current-context` instead.
    """

    def __init__(self) -> None:
        self.where = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
        named = [expand_user(file) for file in self.where.split(os.pathsep) if file]
        self.files = [file for file in named if os.path.exists(file)]  # noqa: PTH110 (Path's raises for a bad name)
        self._current = ""
        self._entries: dict[str, dict[str, Json]] = {section: {} for section in SECTIONS}
        for file in self.files:
            text = read_text(file, MAX_BYTES)
            try:
                self._add(_document_in(text, file), file)
            except (yaml.YAMLError, RecursionError) as error:
                mark = getattr(error, "problem_mark", None)
                line = f", at line {mark.line + 1}" if mark else ""
                raise UsageError(f"the kubeconfig {file} is not valid YAML{line}{odd_spaces_in(text)}") from error
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise UsageError(f"{file} is not laid out as a kubeconfig") from error

    @property
    def context_names(self) -> list[str]:
        return sorted(self._entries["context"])

    def chosen(self, name: str | None) -> KubeContext:
        """The context of that name, or the current one. In a pod with no kubeconfig, it is the pod's own."""
        if self.files:
            return self.context(name)
        if "KUBERNETES_SERVICE_HOST" in os.environ and not name and not os.environ.get("KUBECONFIG"):
            return KubeContext(
                "in-cluster", os.environ.get("POD_NAMESPACE") or read_text(OWN_NAMESPACE).strip(), {}, {}
            )
        raise UsageError(f"no kubeconfig at {self.where}. Set KUBECONFIG, or start the lab with `pawl lab up`")

    def context(self, name: str | None) -> KubeContext:
        name, names = name or self._current, self.context_names
        if name not in names:
            lack = f"no context {name[:80]!r}" if name else "no current context"
            choice = ", ".join(names[:MOST_NAMED]) + (" and others" if names[MOST_NAMED:] else "")
            raise UsageError(f"the kubeconfig {self.where} has {lack}. For --context it offers: {choice or 'none'}")
        chosen = self._entries["context"][name]
        cluster = self._entries["cluster"].get(str(chosen.get("cluster")), {})
        if not cluster.get("server"):
            raise UsageError(f"the kubeconfig {self.where} gives no server for the context {name}")
        user = self._entries["user"].get(str(chosen.get("user")), {})
        try:
            _Cluster.model_validate(cluster)
            _User.model_validate(user)
        except ValidationError as error:
            raise UsageError(f"the kubeconfig {self.where}, context {name}: {explain(error)}") from error
        return KubeContext(name, str(chosen.get("namespace") or "default"), cluster, user)

    def _add(self, document: Json, file: Path) -> None:
        self._current = self._current or str(document.get("current-context") or "")
        for section in SECTIONS:
            own: dict[str, Json] = {}
            for entry in document.get(f"{section}s") or []:
                name = str(entry["name"])
                if name in own:
                    raise UsageError(f"the kubeconfig {file} has two {section}s named {name[:80]!r}: remove one")
                own[name] = _with_absolute_paths(entry.get(section) or {}, file.absolute().parent)
            self._entries[section] = own | self._entries[section]


def _document_in(text: str, file: Path) -> Json:
    """As in kubectl, a key that is repeated has its last value."""
    check_yaml_limits(yaml.parse(text, LOADER), f"the kubeconfig {file}")
    return yaml.load(text, LOADER) or {}


def _with_absolute_paths(entry: Json, directory: Path) -> Json:
    """Resolves an entry's relative paths against its file's directory, and drops empty values."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry = entry | {key: str(directory / entry[key]) for key in FILE_KEYS if entry.get(key)}
    if isinstance(entry.get("token"), str):
        entry["token"] = entry["token"].strip()
    if entry.get("exec") and os.sep in entry["exec"]["command"]:
        entry["exec"] = entry["exec"] | {"command": str(directory / entry["exec"]["command"])}
    return entry


def tls_context(certificate: bytes, key: bytes, cluster: Json) -> ssl.SSLContext:
    """A TLS context for a kubeconfig's `cluster`, with a client certificate that was given as text.

    The client library would keep the key in a temporary file. Raises ValueError if the two are not a pair in PEM.
    """
    verify = not cluster.get("insecure-skip-tls-verify")
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verify else ssl.CERT_NONE)
    if not cluster.keys() & {"certificate-authority", "certificate-authority-data"}:
        context.load_default_certs()  # urllib3 adds the cluster's own authority, but not these.
    try:
        with _as_a_file(certificate) as certificate_path, _as_a_file(key) as key_path:
            context.load_cert_chain(certificate_path, key_path, password="")  # Or OpenSSL asks at the terminal.
    except ssl.SSLError as error:
        raise ValueError("the client certificate and its key are not a pair in unencrypted PEM") from error
    return context


@contextmanager
def _as_a_file(content: bytes) -> Iterator[str]:
    """A path to the content, since OpenSSL needs one. The file has no name on disk, so a kill leaves nothing."""
    with os.fdopen(os.memfd_create("pawl"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
