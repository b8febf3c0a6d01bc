"""Reads a program's complaint that a file is missing, and finds where the specs have put that file."""

import posixpath
import re
from collections.abc import Iterator
from itertools import product

from pawl.agents.analysers.corrections import containers_in, renaming
from pawl.agents.analysers.matching import mistyped, quotes, the_only
from pawl.agents.analysers.statement import Statement
from pawl.agents.candidates import Candidate, Repair
from pawl.domain.diff import Path
from pawl.domain.objects import Json, Ref, dig
from pawl.evidence.reference_fields import values_at

NO_FILE = r"(?i)no such file|ENOENT|not found|not exist|(can't|cannot|not|to) (open|find|read|load)"
_A_PATH = re.compile(r'(?<![\w:/.])(?<!File ")(?:/[\w.-]*\w)+')


def missing_file(said: Statement) -> Iterator[Candidate]:
    """A file that is sought where it is not mounted, or where a volume lacks it or hides it."""
    volumes = {each["name"]: each for each in said.spec.get("volumes", [])}
    mounts = [each for at, own in containers_in(said.obj) for each in values_at(own, "volumeMounts[]", at)]
    unmounted = the_only(volumes.keys() - {mount["name"] for _, mount in mounts})
    for wanted in dict.fromkeys(_A_PATH.findall(said.line)):
        folder, summary = posixpath.dirname(wanted), f"{said.ref} does not find {wanted}"
        whole = ((at, mount) for at, mount in mounts if "subPath" not in mount and mount["name"] in volumes)
        found = [e for at, mount in whole for e in _in_volume(said, wanted, at, mount, volumes[mount["name"]])]
        is_covered = any(wanted.startswith(mount["mountPath"]) for _, mount in mounts)
        if unmounted and folder != "/" and said.is_down and len(said.containers) == 1 and not (found or is_covered):
            [(path, container)], text = said.containers, f"mount the volume {unmounted} of {said.ref} at {folder}"
            more = [*container.get("volumeMounts", []), {"name": unmounted, "mountPath": folder}]
            repairs = said.setting((*path, "volumeMounts"), more, text)
            found = [said.lacks(said.ref, f"{summary}, and mounts its volume {unmounted} nowhere", repairs, text)]
        yield from found


def _in_volume(said: Statement, wanted: str, at: Path, mount: Json, volume: Json) -> Iterator[Candidate]:
    configmap = said.context.view.find("ConfigMap", dig(volume, "configMap", "name", default=""))
    folder, summary = mount["mountPath"].rstrip("/"), f"{said.ref} does not find {wanted}"
    files = [posixpath.join(folder, key) for key in dig(configmap, "data", default={})]
    is_here, name = posixpath.dirname(wanted) == folder, posixpath.basename(wanted)
    if wanted in files or dig(volume, "configMap", "items"):
        return
    if "secret" in volume and mistyped(folder, [posixpath.dirname(wanted)]):  # Pawl does not know its keys.
        text = f"mount the volume {volume['name']} of {said.ref} at {posixpath.dirname(wanted)}"
        repairs = said.setting((*at, "mountPath"), posixpath.dirname(wanted), text)
        yield said.lacks(said.ref, f"{summary}, and mounts a Secret at {folder}", repairs, text)
    elif configmap and (there := mistyped(wanted, files) or the_only(e for e in files if e.endswith(f"/{name}"))):
        holder, repairs = _meeting(said, wanted, there, at, Ref.of(configmap))
        yield said.lacks(holder, f"{summary}, and has {there}", repairs, f"have {Ref.of(configmap)} provide it")
    elif is_here and (configmap or "emptyDir" in volume) and (unused := said.unused_configmap_with(name)):
        text, meant = f"fill the volume {volume['name']} of {said.ref} from configmap/{unused}", {"name": unused}
        path, source = (*said.spec_path, "volumes", f"[name={volume['name']}]"), volume.get("configMap", {}) | meant
        repairs = said.setting(path, {"name": volume["name"], "configMap": source}, text)
        yield said.lacks(said.ref, f"{summary}, which only configmap/{unused} has", repairs, text)
    elif is_here and configmap:
        yield from _covered(said, wanted, configmap)


def _covered(said: Statement, wanted: str, configmap: Json) -> Iterator[Candidate]:
    """A ConfigMap is mounted over the file's folder. Either it has lost the file, or it hides the image's.

    Neither has a repair: the image's default could take the place of a lost file, and start with the wrong settings.
    """
    ref, folder = Ref.of(configmap), posixpath.dirname(wanted)
    summary = f"{said.ref} does not find {wanted}: {ref} is mounted over {folder}, and lacks that file"
    holders = [said.ref, ref] if configmap.get("data") else [ref]
    yield from (said.lacks(holder, summary, [], f"have {ref} provide it, or use a subPath") for holder in holders)


def _meeting(said: Statement, wanted: str, there: str, mount: Path, configmap: Ref) -> tuple[Ref, list[Repair]]:
    """A setting or argument with the wanted path is pointed at the file. Otherwise the file moves to that path."""
    for held in said.settings:
        if quotes(held.value, wanted):
            return held.holder, said.replacing(held, wanted, there)
    for (path, container), field in product(said.containers, ("command", "args")):
        own = container.get(field, [])
        words = [word.removesuffix(wanted) + there if word.rpartition("=")[2] == wanted else word for word in own]
        if words != own:
            return said.ref, said.setting((*path, field), words, f"point the {field} of {said.ref} at {there}")
    (folder, name), key, text = posixpath.split(wanted), posixpath.basename(there), f"move {there} to {wanted}"
    if name == key:
        return said.ref, said.setting((*mount, "mountPath"), folder, f"{text} in {said.ref}")
    return configmap, renaming(said.context, configmap, ("data", key), name, f"{text} in {configmap}")
