"""The address on which the console and the emulator listen."""

import socket

from redrive.core.errors import RedriveError

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """Port 0 means any that is free."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0].lower()
        raise RedriveError(
            f"Cannot listen on {HOST}:{port}: {reason}. Give another --port, or none to get a free one."
        ) from None
