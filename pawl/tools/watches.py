"""The API server's stream of changes."""

import json
from collections.abc import Iterator

import urllib3
from kubernetes import client

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json
from pawl.tools.connection import TIMEOUT, Connection, Credentials
from pawl.tools.resources import path_to

LIFETIME = 45
"""Seconds after which the server ends a watch.

That shows the server to be alive, and comes before a load balancer drops the connection as idle.
"""
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json"


class WatchConnection(Connection):
    """A separate connection for one watch at a time, so that a watch does not tie up the reader's pool."""

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials, frozenset({"GET"}))

    def open(self, kind: str, namespace: str, since: str) -> Iterator[tuple[str, Json]]:
        """Returns once the server has accepted the watch. Yields each event's type, and its object's metadata."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": since, "timeoutSeconds": LIFETIME}
        url, headers = self._prepare("GET", path_to(kind, namespace), query)
        headers |= {"User-Agent": "pawl", "Accept": METADATA}
        try:
            answer = self._client.call_api("GET", url, headers, _request_timeout=(TIMEOUT[0], LIFETIME + TIMEOUT[1]))
            if answer.status >= 300:
                raise ClusterError(self._refusal(answer.status, answer.read()), answer.status)
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError) as error:
            raise ClusterError(f"cannot reach the cluster at {self._where}") from error
        return self._events(answer.response)

    def _events(self, response: urllib3.HTTPResponse) -> Iterator[tuple[str, Json]]:
        try:
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    status = event["object"]
                    raise ClusterError(self._refusal(status["code"], json.dumps(status).encode()), status["code"])
                yield event["type"], event["object"]["metadata"]
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ClusterError(f"the connection to {self._where} broke or fell silent") from error
        except (ValueError, KeyError, TypeError) as error:
            raise ClusterError(f"{self._where} does not answer a watch as Kubernetes does") from error
        finally:
            response.close()
