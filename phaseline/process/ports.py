"""Claim a TCP port, or say what to do about it."""

import errno
import socket

from schemas.errors import UserError


def bind(host: str, port: int, flag: str) -> socket.socket:
    """Bound but not listening, so that callers are refused until the server is ready."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"port {port} on {host} is taken; stop what uses it, or choose another {flag}") from None
        raise UserError(f"cannot listen on {host}:{port} ({error.strerror}); check --host and {flag}") from None
    return listener


def free_port() -> int:
    with bind("127.0.0.1", 0, "") as listener:
        return int(listener.getsockname()[1])
