"""Which depot serves a destination, from a ConfigMap that is read through the Kubernetes API."""

import json
import ssl
import time
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from . import env
from .errors import ServiceError

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Depots:
    def __init__(self) -> None:
        namespace = (ACCOUNT / "namespace").read_text()
        self._path = f"/api/v1/namespaces/{namespace}/configmaps/{env.text('DEPOTS_CONFIGMAP')}"
        self._api = env.text("KUBERNETES_SERVICE_HOST"), env.number("KUBERNETES_SERVICE_PORT")
        self._tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        self._lifetime = env.duration("DEPOTS_CACHE_MS", 3000)
        self._expires = 0.0
        self._table: dict[str, str] = {}

    def serving(self, destination: str) -> str:
        if time.monotonic() > self._expires:
            self._table = self._read()
            self._expires = time.monotonic() + self._lifetime
        return self._table.get(destination) or self._table["default"]

    def _read(self) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}", "User-Agent": "courier"}
        try:
            with closing(HTTPSConnection(*self._api, timeout=2, context=self._tls)) as connection:
                connection.request("GET", self._path, headers=headers)
                response = connection.getresponse()
                body = json.load(response)
        except (OSError, HTTPException) as error:
            raise ServiceError(f"GET https://{self._api[0]}:{self._api[1]}{self._path}: {error}", 500) from None
        if response.status != 200:
            raise ServiceError(f"kubernetes API: ({response.status}) {response.reason}: {body.get('message')}", 500)
        return dict(body.get("data", {}))
