"""A member of the replicated journal, which confirms an entry once a majority has it.

Entries commute, so the election is simple: the leader is the first member, in the configured order, that answers.
"""

import time
from configparser import ConfigParser
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from . import env, log, web
from .errors import ServiceError
from .segment import ChecksumError, Segment
from .upstream import Upstream

HEARTBEAT_SECONDS = 2
PEER_TIMEOUT = 0.8


class Member:
    def __init__(self, name: str, urls: dict[str, str], segment: Segment) -> None:
        self._name, self._order, self._segment = name, list(urls), segment
        self._peers = {peer: Upstream(url, PEER_TIMEOUT) for peer, url in urls.items() if peer != name}
        self._majority = len(urls) // 2 + 1
        self._leader: str | None = None

    def endpoints(self) -> web.Endpoints:
        return {
            "POST /v1/entries": self._submit,
            "POST /peer/propose": self._commit,
            "POST /peer/append": self._append,
            "GET /peer/entries": lambda _: {"entries": list(self._segment.entries)},
            "GET /v1/status": lambda _: {"leader": self._leader, "entries": len(self._segment.entries)},
        }

    def watch(self) -> None:
        while True:
            alive = {self._name, *filter(self._heartbeat, self._peers)}
            leader = min(alive, key=self._order.index) if len(alive) >= self._majority else None
            if leader != self._leader:
                log.write("info" if leader else "warn", "leader changed", leader=leader, previous=self._leader)
                self._leader = leader
            time.sleep(HEARTBEAT_SECONDS if leader else HEARTBEAT_SECONDS / 4)

    def _heartbeat(self, peer: str) -> bool:
        try:
            # One entry may be on its way here.
            if self._peers[peer].call("GET", "/v1/status")["entries"] > len(self._segment.entries) + 1:
                self._segment.add(self._peers[peer].call("GET", "/peer/entries")["entries"])
                log.write("info", "caught up", peer=peer, entries=len(self._segment.entries))
        except ServiceError as error:
            log.write("warn", "peer unreachable", peer=peer, error=error)
            return False
        return True

    def _submit(self, params: web.Params) -> web.Body:
        if (leader := self._leader) in self._peers:
            try:
                return self._peers[leader].call("POST", "/peer/propose", **params)
            except ServiceError as error:
                log.write("warn", "leader did not commit", leader=leader, error=error)
        return self._commit(params)

    def _commit(self, params: web.Params) -> web.Body:
        self._append(params)
        answers: SimpleQueue[bool] = SimpleQueue()
        for peer in self._peers.values():
            web.background(partial(self._replicate, peer, params, answers))
        copies = 1
        for _ in self._peers:
            copies += answers.get()
            if copies >= self._majority:
                return {"copies": copies}
        raise ServiceError(f"no quorum: {copies} of {len(self._order)} members acknowledged", 503)

    def _replicate(self, peer: Upstream, params: web.Params, answers: SimpleQueue[bool]) -> None:
        try:
            peer.fetch("POST", "/peer/append", f"entry={params['entry']}")
        except ServiceError:
            answers.put(False)
        else:
            answers.put(True)

    def _append(self, params: web.Params) -> web.Body:
        if not params["entry"].isalnum():
            raise ServiceError("an entry must be alphanumeric", 400)
        self._segment.add([params["entry"]])
        return {}


def _open(path: Path, recovery: str) -> Segment:
    if recovery not in ("strict", "resync"):
        raise ValueError(f"recovery: {recovery!r} is not one of strict, resync")
    try:
        return Segment(path)
    except ChecksumError as error:
        if recovery == "strict":
            raise
        log.write("warn", "setting the data file aside", error=error)
        path.replace(path.with_suffix(".old"))
        return Segment(path)


def main() -> None:
    name = env.text("POD_NAME")
    config = ConfigParser()
    config.read_string(Path(env.text("CONFIG_FILE")).read_text())
    own = config[name]
    log.write("info", "starting", member=name, cache_mb=own["cache_mb"], recovery=own["recovery"])
    cache = b"\xff" * (int(own["cache_mb"]) << 20)
    segment = _open(Path(own["data_dir"], "entries.log"), own["recovery"])
    log.write("info", "data loaded", entries=len(segment.entries), cache_bytes=len(cache))
    member = Member(name, {section: config[section]["url"] for section in config.sections()}, segment)
    web.background(member.watch)
    web.run(member.endpoints())
