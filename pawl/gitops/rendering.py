"""Renders sources into objects, as Argo CD or Flux would, and notes which files went into them.

Kustomize runs without plugins, functions or `--enable-helm`, and Helm only renders templates.
"""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pawl.domain.errors import GitError, NoCommitError
from pawl.domain.objects import Json, Ref, dig, name_of
from pawl.evidence.reconcilers import Source, values_files_of
from pawl.gitops.repository import Checkout, project_of
from pawl.gitops.workspace import MAX_TEXT, MB, Workspace
from pawl.gitops.yaml_text import documents_in, strings_in
from pawl.tools.http import ca_bundle

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PLUGINS = frozenset({"generators", "transformers", "validators"})
_MAY_BE_CLONED = _PLUGINS | {"resources", "bases", "components"}
_NAMES_FILES = _MAY_BE_CLONED | {
    *("crds", "configurations", "patchesstrategicmerge", "path", "paths", "targetfilepath", "files", "envs", "env")
}
"""The keys of a kustomization or a built-in plugin whose values may be paths. Kustomize takes them in any case."""
_HELM_ENVIRONMENT = re.compile(r"HELM_REGISTRY_CONFIG|SSL_CERT_(FILE|DIR)|(HTTPS?|NO)_PROXY", re.IGNORECASE)

Objects = dict[Ref, Json]


class Renderer:
    """Renders the sources again after each edit of `checkout`, which is at `revision`. Others are fetched once."""

    def __init__(self, workspace: Workspace, sources: Sequence[Source], revision: str, checkout: Checkout) -> None:
        self._workspace, self._sources, self._checkout = workspace, sources, checkout
        self._roots = {(checkout.project, revision): checkout.root}
        self._charts: dict[object, Path] = {}
        self._documents = lru_cache(maxsize=None)(documents_in)
        self._inputs: dict[Path, None] = {}
        self.values_files: list[Path] = []
        self.frozen: list[Path] = []
        """The files and directories whose changes the reconciler would not pick up."""
        self.values: Json = {}
        """The chart's own, with those of each values file laid over them."""
        self.helm_release = next((name_of(each.helm_release) for each in sources if each.helm_release), None)
        self.caveats: set[str] = set()

    @property
    def inputs(self) -> list[Path]:
        """The checkout's files that were read. One that overrides another comes before it."""
        return [path for path in reversed(self._inputs) if path.is_relative_to(self._checkout.root) and path.is_file()]

    def render(self) -> Objects:
        """Raises NoCommitError if the sources cannot be rendered."""
        objects: Objects = {}
        for source in self._sources:
            try:
                for document in self._documents_of(source, objects):
                    items = document.get("items", [document]) or [] if isinstance(document, dict) else []
                    objects |= {Ref.of(i): pruned(i) for i in items if dig(i, "kind") and dig(i, "metadata", "name")}
            except (OSError, ValueError) as error:
                said = str(error).replace(f"{self._checkout.root}/", "")
                raise NoCommitError(f"cannot render {source.chart or source.path}: {said}") from error
            except (AttributeError, LookupError, RecursionError, TypeError) as error:
                raise NoCommitError(
                    f"cannot render {source.chart or source.path}: a file has the wrong shape"
                ) from error
        return objects

    def documents_in(self, path: Path) -> list[Any]:
        _check_length([path])
        try:
            return self._documents(path.read_bytes().decode())
        except ValueError as error:
            raise ValueError(f"{path} {str(error).removeprefix('it ')}") from error

    def _documents_of(self, source: Source, earlier: Objects) -> list[Any]:
        if source.plugin:
            raise ValueError("it needs a plugin of Argo CD, and Pawl runs none")
        if source.chart:
            return self._helm(source, earlier)
        if source.path is None:
            return []
        root = self._root_of(source)
        directory = _inside(root, root, source.path)
        if (directory / "Chart.yaml").exists() and not _kustomization_in(directory):
            return self._helm(source, earlier, directory)
        resources = list(_resources_in(directory, source.recurse))
        if source.overlay or any(map(Path.is_dir, resources)):
            return self._kustomize(source, root, directory, resources)
        self._inputs |= dict.fromkeys(resources)
        _check_length(resources)
        return [document for path in resources for document in self.documents_in(path)]

    def _root_of(self, source: Source) -> Path:
        project = project_of(self._workspace.config, source.repository)
        if (key := (project, source.revision)) not in self._roots:
            other = Checkout(self._workspace, project, f"source-{len(self._roots)}")
            other.switch_to(source.revision)
            self._roots[key] = other.root
        return self._roots[key]

    def _kustomize(self, source: Source, root: Path, directory: Path, resources: list[Path]) -> list[Any]:
        """Builds a kustomization of Pawl's own, which holds the directory and what the reconciler adds to it."""
        components = [_inside(root, directory, name) for name in source.overlay.get("components", [])]
        seen: set[Path] = set()
        for path in (*resources, *components):
            self._follow(root, path, seen)
        wrapper = self._workspace.directory / "overlay"
        wrapper.mkdir(exist_ok=True)
        listed = {"resources": resources, "components": components}
        fields = source.overlay | {key: [os.path.relpath(p, wrapper) for p in paths] for key, paths in listed.items()}
        fields["patches"] = [patch for patch in fields.get("patches", []) if "path" not in patch]
        (wrapper / KUSTOMIZATIONS[0]).write_text(json.dumps(fields))
        return self._output_of("kustomize", "build", "--load-restrictor=LoadRestrictionsNone", wrapper)

    def _follow(self, root: Path, path: Path, seen: set[Path]) -> None:
        """Notes the files that a kustomization names. One outside the repository is refused, and never fetched."""
        if path in seen:
            return
        seen.add(path)
        file = _kustomization_in(path)
        for named in self._paths_in(self._text_of(file), root, path) if file else ():
            self._follow(root, named, seen)
        self._inputs[file or path] = None

    def _paths_in(self, text: str, root: Path, directory: Path) -> Iterator[Path]:
        """What a kustomization and its plugins name. A value that is no file, such as a label, is only checked."""
        for key, name in (each for each in strings_in(text) if each[0] in _NAMES_FILES):
            is_inline = key in _PLUGINS and "\n" in name
            must_exist = key in _MAY_BE_CLONED and not is_inline
            path = _inside(root, directory, name.split("=")[-1] if key == "files" else name, must_exist)
            if is_inline:
                yield from self._paths_in(name, root, directory)
            if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises for a name that is too long.
                continue
            if key in _PLUGINS and path.is_dir():
                raise ValueError(f"Pawl cannot tell which files the {key} that {name[:200]} builds would read")
            if key in _PLUGINS:
                yield from self._paths_in(self._text_of(path), root, directory)
            yield path

    def _text_of(self, path: Path) -> str:
        """Raises ValueError, with the file's name, unless it is YAML."""
        self.documents_in(path)
        return path.read_bytes().decode()

    def _helm(self, source: Source, earlier: Objects, directory: Path | None = None) -> list[Any]:
        release = _take_release(source, earlier)
        chart = (
            self._with_dependencies(self._root_of(source), directory) if directory else self._pulled(source, release)
        )
        defaults, files = chart / "values.yaml", list(self._values_files(source, chart))
        layers = (each for file in (defaults, *files) if file.exists() for each in self.documents_in(file) if each)
        self.values = reduce(_overlaid, layers, {})
        if release and dig(release, "spec", "chart", "spec", "reconcileStrategy") != "Revision":
            # Flux packages the chart and its values files again only for a new version, so an edit there is not synced.
            self.frozen = [chart, *files]
        else:
            self._inputs |= dict.fromkeys(path for path in sorted(chart.rglob("*")) if path not in files)
            self._inputs |= dict.fromkeys(files)
            self.values_files = [path for path in files if path.is_relative_to(self._checkout.root)]
        inline = source.helm.get("valuesObject") or source.helm.get("values")
        # A schema may refer to any file or URL.
        options = [f"--namespace={source.namespace}", "--skip-schema-validation"]
        for number, values in enumerate([*map(self._text_of, files), inline, *self._values_of(release, earlier)]):
            # Under a name of Pawl's own, since Helm takes one with a comma for two.
            file = self._workspace.directory / f"values-{number}.yaml"
            file.write_text(values if isinstance(values, str) else json.dumps(values or {}), "utf-8")
            options.append(f"--values={file.name}")
        for each in source.helm.get("parameters", []):
            value = each.get("value", "").replace(",", r"\,")
            options.append(f"--set{'-string' if each.get('forceString') else ''}={each['name']}={value}")
        return self._output_of("helm", "template", *options, "--", source.release, chart)

    def _values_files(self, source: Source, chart: Path) -> Iterator[Path]:
        for name, (holder, path) in zip(
            source.helm.get("valueFiles", []), values_files_of(source, self._sources), strict=True
        ):
            if "://" in name:
                raise ValueError(f"the values in {name} need a plugin or a download, as those encrypted with SOPS do")
            root = chart if holder.chart else self._root_of(holder)
            if (root / path).exists() or not source.helm.get("ignoreMissingValueFiles"):
                yield _inside(root, root, path)

    def _values_of(self, release: Json, earlier: Objects) -> Iterator[Any]:
        """A HelmRelease's values, in the order in which Flux merges them."""
        for each in dig(release, "spec", "valuesFrom", default=[]):
            holder = next((r for r in earlier if (r.kind, r.name) == ("ConfigMap", each["name"])), None)
            if each["kind"] == "ConfigMap" and holder and "targetPath" not in each:
                yield dig(earlier.pop(holder), "data", each.get("valuesKey", "values.yaml"))
            else:
                self.caveats.add(f"the chart was rendered without the values in the {each['kind']} {each['name']}")
        yield dig(release, "spec", "values")

    def _pulled(self, source: Source, release: Json) -> Path:
        asked, live = (dig(each, "spec", "chart", "spec", "version") for each in (release, source.helm_release))
        version = source.revision if asked == live else asked
        if (key := (source.repository, source.chart, version)) not in self._charts:
            into, url = self._workspace.directory / f"chart-{len(self._charts)}", source.repository.rstrip("/")
            url = url if "://" in url else f"oci://{url}"
            place = ["--", f"{url}/{source.chart}"] if url.startswith("oci:") else [f"--repo={url}", "--", source.chart]
            self._run(
                "helm", "pull", "--untar", f"--untardir={into}", f"--version={version}", *self._trust(url), *place
            )
            self._charts[key] = into / posixpath.basename(source.chart)
        return self._charts[key]

    def _with_dependencies(self, root: Path, chart: Path) -> Path:
        """Fetches a chart's dependencies, once. They are no part of the commit."""
        listed = (chart / name for name in ("Chart.yaml", "requirements.yaml", "Chart.lock", "requirements.lock"))
        files = [] if chart in self._charts else list(filter(Path.exists, listed))
        needed = [each for file in files for doc in self.documents_in(file) for each in doc.get("dependencies") or []]
        if any(not list(chart.glob(f"charts/{each['name']}*")) for each in needed):
            urls = {url for file in files for key, url in strings_in(self._text_of(file)) if key == "repository"}
            for number, url in enumerate(sorted(urls)):
                if url.startswith(("http://", "https://")):
                    self._run("helm", "repo", "add", "--force-update", *self._trust(url), f"dependency-{number}", url)
                elif url.startswith("file://"):
                    _inside(root, chart, url.removeprefix("file://"))
            registries = [url for url in urls if url.startswith("oci:")]
            self._run("helm", "dependency", "build", "--skip-refresh", *self._trust(*registries), chart)
        return self._charts.setdefault(chart, chart)

    def _trust(self, *urls: str) -> list[str]:
        """Helm's flag for the forge's own CA, if these are all at the forge."""
        config = self._workspace.config
        bundle = {urlsplit(url).hostname for url in urls} == {config.url.host} and ca_bundle(config.ca_file)
        return [f"--ca-file={Path(bundle).absolute()}"] if isinstance(bundle, str) else []

    def _output_of(self, program: str, *arguments: str | Path) -> list[Any]:
        return documents_in(self._run(program, *arguments))

    def _run(self, program: str, *arguments: str | Path) -> str:
        """Without a PATH, Kustomize finds no Git to clone with, and Helm no credential helper."""
        passed = {key: value for key, value in os.environ.items() if _HELM_ENVIRONMENT.fullmatch(key)}
        try:
            return self._workspace.run(program, *arguments, env=passed)
        except GitError as error:
            raise ValueError(f"{program} says: {error}") from error


def _take_release(source: Source, earlier: Objects) -> Json:
    """The HelmRelease as Git has it, or else the live one. It is an input here, so it is taken out of the result."""
    if source.helm_release is None:
        return {}
    ref = find(earlier, Ref.of(source.helm_release))
    return earlier.pop(ref) if ref else source.helm_release


def find(objects: Objects, target: Ref) -> Ref | None:
    """The rendered object that becomes `target`. The reconciler may set or replace its namespace."""
    named = [ref for ref, obj in objects.items() if (ref.group_kind, name_of(obj)) == (target.group_kind, target.name)]
    return target if target in named else named[0] if len(named) == 1 else None


def _inside(root: Path, directory: Path, name: str, must_exist: bool = True) -> Path:
    path = (directory / name).resolve()
    is_outside = re.match(r"\S*://", name) or not path.is_relative_to(root) or ".git" in path.relative_to(root).parts
    if is_outside or (must_exist and not path.exists()):
        raise ValueError(f"{name[:200]} is not in the repository, and Pawl fetches no remote base")
    return path


def _check_length(files: list[Path]) -> None:
    if sum(file.stat().st_size for file in files) > MAX_TEXT:
        raise ValueError(f"it has over {MAX_TEXT // MB} MB of YAML, which is Pawl's limit")


def _kustomization_in(directory: Path) -> Path | None:
    return next((directory / name for name in KUSTOMIZATIONS if (directory / name).is_file()), None)


def _resources_in(directory: Path, recurse: bool) -> Iterator[Path]:
    """The directory if it has a kustomization, and otherwise its manifests."""
    if _kustomization_in(directory):
        yield directory
        return
    for path in sorted(directory.iterdir()):
        if path.is_dir() and recurse and not path.name.startswith("."):
            yield from _resources_in(path, recurse)
        elif path.suffix in (".yaml", ".yml", ".json") and b"apiVersion" in path.read_bytes():
            yield path


def _overlaid(lower: Any, upper: Any) -> Any:
    if isinstance(lower, dict) and isinstance(upper, dict):
        return lower | {key: _overlaid(lower.get(key), value) for key, value in upper.items()}
    return upper


def pruned(node: Any) -> Any:
    """Without the nulls and empty lists that templates leave, and that the API server takes for absent fields."""
    if isinstance(node, dict):
        return {key: pruned(value) for key, value in node.items() if value not in (None, [])}
    return list(map(pruned, node)) if isinstance(node, list) else node
