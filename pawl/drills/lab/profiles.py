"""How fast the lab is: `quick` shows a fault in seconds, and `stock` has the timings of an ordinary cluster."""

import re
from collections.abc import Iterable

import yaml

from pawl.domain.errors import UsageError
from pawl.domain.objects import Json
from pawl.drills.lab.provider import CONFIG

QUICK, STOCK = PROFILES = ("quick", "stock")
SCRAPE_INTERVAL = "pawl/scrape-interval"
"""On the stock profile, a pod with this annotation set to `60s` is scraped every 60 s, and any other every 30 s."""
LONGEST_FOR_MINUTES = 15
# `[10s]`, and the end of a recorded series' name, such as `purchases:rate10s`.
QUICK_WINDOW = re.compile(r"(\[|\w:\w+)10s\b")
QUICK_FOR = re.compile(r"\bfor: (\d+)s\b")


def check_profile(name: str | None) -> None:
    if name is not None and name not in PROFILES:
        raise UsageError(f"there is no lab profile {name!r}: choose {' or '.join(PROFILES)}")


def kubelet_settings(profile: str) -> Json:
    shared, own = (yaml.safe_load((folder / "kubelet.yaml").read_text()) for folder in (CONFIG, CONFIG / profile))
    return {**shared, **own}


def retimed(text: str, profile: str) -> str:
    """An application's query or rule file, written for the quick profile, with the timings of `profile`.

    On the stock profile a window of 10 s becomes 5 minutes, and each second of a `for` a minute.
    """
    if profile == QUICK:
        return text
    text = QUICK_FOR.sub(lambda found: f"for: {min(int(found[1]), LONGEST_FOR_MINUTES)}m", text)
    return QUICK_WINDOW.sub(r"\g<1>5m", text)


def scrape_every_minute(manifests: Iterable[Json]) -> None:
    """Annotate the pods of each workload in `manifests`, so that the stock profile scrapes them every 60 s."""
    for manifest in manifests:
        if template := manifest.get("spec", {}).get("template"):
            template.setdefault("metadata", {}).setdefault("annotations", {})[SCRAPE_INTERVAL] = "60s"
