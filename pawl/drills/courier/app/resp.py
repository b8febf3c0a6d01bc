"""One connection to Valkey."""

import socket
import ssl
import time
from typing import Any

TIMEOUT = 3
CONNECT_TIMEOUT = 1


class ReplyError(Exception):
    """The server refused a command."""


class RespConnection:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        plain = socket.create_connection((host, port), CONNECT_TIMEOUT)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = tls.wrap_socket(plain, server_hostname=host) if tls else plain
        self._socket.settimeout(TIMEOUT)
        self._replies = self._socket.makefile("rb")
        self.opened = time.monotonic()

    def send(self, *command: object) -> Any:
        words = [str(word).encode() for word in command]
        self._socket.sendall(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words))
        return self._read()

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def _read(self) -> Any:
        line = self._replies.readline().decode(errors="replace")
        if not line:
            raise ConnectionError("Connection closed by server.")
        kind, rest = line[0], line[1:].rstrip()
        match kind:
            case "+":
                return rest
            case "-":
                raise ReplyError(rest)
            case ":":
                return int(rest)
            case "$":
                return None if rest == "-1" else self._replies.read(int(rest) + 2)[:-2].decode()
            case "*":
                return None if rest == "-1" else [self._read() for _ in range(int(rest))]
        raise ConnectionError(f"Protocol error, got {kind!r} as reply type byte")
