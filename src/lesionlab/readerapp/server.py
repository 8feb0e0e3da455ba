"""Runs the web application on a socket."""

from __future__ import annotations

import contextlib
import ipaddress
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import uvicorn

from lesionlab.core.errors import InputError
from lesionlab.core.progress import log
from lesionlab.readerapp.app import create_app
from lesionlab.readers.store import Store


def serve(
    store: Store,
    *,
    host: str,
    port: int,
    certificate: Path | None,
    key: Path | None,
    on_ready: Callable[[str], None],
) -> None:
    """Serve until interrupted. `on_ready` gets the address, once connections are being accepted."""
    config = uvicorn.Config(
        create_app(store),
        log_level="warning",
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=5,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except (ssl.SSLError, FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(
            f"The certificate and its key cannot be used: {error.strerror}.",
            "Give both as PEM files, with --certificate and --key.",
            certificate or key or "",
        ) from None
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        if not bound.is_loopback and not config.is_ssl:
            log.warning(
                "Other machines can reach this server, and without HTTPS its images travel unencrypted."
            )
        name = socket.gethostname() if bound.is_unspecified else f"[{host}]" if ":" in host else host
        on_ready(f"{'https' if config.is_ssl else 'http'}://{name}:{port}")
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run(sockets=[listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise InputError(
            f"The server cannot listen on {host}, port {port}: {str(error).rstrip('.')}.",
            "Choose another --port, or a --host that is this machine's own.",
            kind="cannot-listen",
        ) from None
    # Connections inherit this. Without it a small response waits 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
