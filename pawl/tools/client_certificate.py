"""A client certificate that Pawl was given as text. The client library would keep its key in a temporary file."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from urllib3.util import create_urllib3_context

from pawl.domain.objects import Json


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
