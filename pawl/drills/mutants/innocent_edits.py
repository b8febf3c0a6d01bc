"""The harmless edits among which a slip is shipped. Like slips, some add and some alter."""

import math
import re
from collections.abc import Iterator
from random import Random

from pawl.domain.objects import Json, dig
from pawl.drills.bench.fixture import name_of
from pawl.drills.mutants.edits import Edit, FieldPath, Site, sites_of
from pawl.drills.mutants.slips import NUMBER

TAGS = ("team", "tier", "cost-centre", "owner", "release", "ticket", "reviewed-by", "runbook", "track", "contact")
VARIABLES = ("BUILD_ID", "SUPPORT_TEAM", "TRACE_LABEL", "BANNER", "DEPLOY_RING", "COST_CODE", "AUDIT_TAG", "SITE_NAME")
VALUES = ("blue", "core", "platform", "eu-west", "autumn", "v2", "stable", "4711", "20", "true")
REMARKS = ("Reviewed for the autumn release", "Keep in step with staging", "See the runbook", "Ask the platform team")
HEADROOM = re.compile(r"timeout|limit|max(?!surge|unavailable)|size", re.IGNORECASE)
"""The settings of which a little more does no harm."""
HASH_COMMENTS = (".conf", ".cfg", ".yaml", ".yml", ".sh", ".toml", ".properties", "Caddyfile")


def draw_innocent_edit(manifest: Json, random: Random, file: FieldPath | None = None) -> Edit:
    """Draws a harmless edit to the object, which lies in `file` if that is given and can take one."""
    sites = sites_of(manifest)
    groups = [
        list(_tags(manifest, sites, random)),
        list(_variables(manifest, sites, random)),
        list(_remarks(manifest, sites, random)),
        *[list(_headroom(sites, random))] * 2,
    ]
    in_file = [[edit for edit in group if edit.line and edit.path == file] for group in groups]
    return random.choice(random.choice(list(filter(None, in_file)) or list(filter(None, groups))))


def _addition(manifest: Json, path: FieldPath, new: object) -> Edit:
    return Edit(target=name_of(manifest), path=path, operation="add", new=new)


def _tags(manifest: Json, sites: list[Site], random: Random) -> Iterator[Edit]:
    templates = [site.path for site in sites if site.path[-2:] == ("template", "metadata")]
    for metadata in (("metadata",), *templates):
        for part in ("labels", "annotations"):
            yield _addition(manifest, (*metadata, part), {f"example.com/{random.choice(TAGS)}": random.choice(VALUES)})


def _variables(manifest: Json, sites: list[Site], random: Random) -> Iterator[Edit]:
    name, value = random.choice(VARIABLES), random.choice(VALUES)
    if name in str(manifest):
        return
    for site in sites:
        if site.path[-2:-1] == ("containers",):
            yield _addition(manifest, (*site.path, "env"), [{"name": name, "value": value}])
    if manifest["kind"] == "ConfigMap":
        yield _addition(manifest, ("data",), {name: value})


def _remarks(manifest: Json, sites: list[Site], random: Random) -> Iterator[Edit]:
    """A comment in a file whose syntax its name shows, or a further key in JSON, which has no comments."""
    remark = random.choice(REMARKS)
    for site in (site for site in sites if site.line and not site.value.endswith("\\")):
        name, indent = str(site.path[-1]), " " * (len(site.value) - len(site.value.lstrip()))
        if name.endswith(".json"):
            if site.line == 1 and site.value == "{":
                yield site.edit("add", f'  "comment": "{remark}",')
        elif name.endswith(".ini") or re.search(r"^;", str(dig(manifest, "data", name)), re.MULTILINE):
            yield site.edit("add", f"; {remark}")
        elif name.endswith(HASH_COMMENTS):
            yield site.edit("add", f"{indent}# {remark}")


def _headroom(sites: list[Site], random: Random) -> Iterator[Edit]:
    factor = random.choice((1.25, 1.5, 2))
    for site in (site for site in sites if type(site.value) in (int, str) and "\n" not in str(site.value)):
        text = str(site.value)
        numbers = list(NUMBER.finditer(text))
        setting = text if site.line else f"{site.path[-2:]} {text}"
        if len(numbers) == 1 and int(numbers[0][0]) and HEADROOM.search(setting):
            raised = NUMBER.sub(lambda number: str(math.ceil(int(number[0]) * factor)), text)
            yield site.edit("set", type(site.value)(raised))
