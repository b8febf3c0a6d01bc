"""All that Pawl keeps of a Secret: its name, its times, and the key names that its managed fields show."""

from pawl.domain.objects import Json, epoch_seconds

_KEPT = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


def secret_outline(metadata: Json) -> Json:
    """A Secret with nothing but what is safe. Its annotations can hold its values, as `kubectl apply` leaves them.

    `knownKeys` is incomplete: managed fields can be cleared, and a writer's `stringData` outlives the keys it made.
    """
    writes = [
        (entry.get("time"), entry["fieldsV1"][field])
        for entry in metadata.get("managedFields") or []
        for field in ("f:data", "f:stringData")
        if field in entry.get("fieldsV1", {})
    ]
    times = filter(None, [metadata["creationTimestamp"], *(at for at, _ in writes)])
    outline = {
        **{key: metadata[key] for key in _KEPT if key in metadata},
        "lastWritten": max(map(epoch_seconds, times)),
        "knownKeys": sorted({key.removeprefix("f:") for _, keys in writes for key in keys if key != "."}),
        "knownKeysAreIncomplete": True,
    }
    return {"apiVersion": "v1", "kind": "Secret", "metadata": outline}
