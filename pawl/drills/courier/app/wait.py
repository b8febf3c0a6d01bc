"""An init container that waits until a name resolves or, given HOST:PORT, until it takes connections."""

import signal
import socket
import sys
import time

from . import env, log


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    target = env.text("WAIT_FOR")
    host, _, port = target.partition(":")
    while True:
        try:
            if port:
                socket.create_connection((host, int(port)), 1).close()
            else:
                socket.gethostbyname(host)
        except OSError as error:
            log.write("info", "still waiting", target=target, error=error)
            time.sleep(1)
        else:
            log.write("info", "found", target=target)
            return
