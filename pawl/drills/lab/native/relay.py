"""Carries connections from the machine's loopback to the node's."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial


async def serve(listeners: Mapping[int, int]) -> None:
    """Forwards each inherited socket, which listens on the machine's loopback, to its port on the node's."""
    servers = [
        await asyncio.start_server(partial(_relay, port), sock=socket.socket(fileno=handle))
        for port, handle in listeners.items()
    ]
    await asyncio.gather(*(server.serve_forever() for server in servers))


async def _relay(port: int, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    # A failure on either side reaches the other as a closed connection.
    with closing(to_client), suppress(OSError):
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        with closing(to_server):
            await asyncio.gather(_copy(from_client, to_server), _copy(from_server, to_client))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(1 << 16):
        writer.write(chunk)
        await writer.drain()
    writer.write_eof()
