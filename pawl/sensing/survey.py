"""A first look at every namespace, with one list for each kind in place of one for each kind and namespace."""

import pickle
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from pawl.domain.objects import Ref
from pawl.sensing.view import EVIDENCE_KINDS, HEALTH_KINDS, View
from pawl.tools.kube import KubeReader, retried


class Survey:
    """Every namespace's workloads, pods and Services, read with one cluster-wide list per kind.

    That is enough to tell that a namespace is healthy. The objects are kept compressed, since as dictionaries they take
    several times the size of their JSON.
    """

    def __init__(self, kube: KubeReader) -> None:
        self._taken_at = time.time()
        with ThreadPoolExecutor(len(HEALTH_KINDS)) as pool:
            self._packed = list(pool.map(lambda kind: _packed_by_namespace(kube, kind), HEALTH_KINDS))
            allowed = zip(EVIDENCE_KINDS, pool.map(kube.may_list, EVIDENCE_KINDS), strict=True)
            self._forbidden = frozenset(kind for kind, may in allowed if not may)

    def view_of(self, namespace: str) -> View:
        packs = (pack for kind in self._packed for pack in kind.get(namespace, []))
        objects = {Ref.of(obj): obj for pack in packs for obj in pickle.loads(zlib.decompress(pack))}
        return View(namespace, objects, self._taken_at, self._forbidden)


@retried
def _packed_by_namespace(kube: KubeReader, kind: str) -> dict[str, list[bytes]]:
    packed: dict[str, list[bytes]] = {}
    for page in kube.pages(kind):
        for namespace, objects in groupby(page, key=lambda obj: obj["metadata"]["namespace"]):
            packed.setdefault(namespace, []).append(zlib.compress(pickle.dumps(list(objects)), level=1))
    return packed
