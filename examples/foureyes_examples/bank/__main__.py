"""Serves the sample bank. Writes need SAMPLE_BANK_TOKEN (or SAMPLE_BANK_TOKEN_FILE) when one is set.

Off loopback it needs SAMPLE_BANK_TLS_CERT and SAMPLE_BANK_TLS_KEY, or FOUREYES_PLAINTEXT=true.
"""

import argparse
import os
import socket
import sys
from contextlib import closing, suppress
from pathlib import Path

import uvicorn

from foureyes.errors import FoureyesError, InvalidInput, Unavailable
from foureyes.net import transport
from foureyes_examples.bank.protocol import token_from_environment
from foureyes_examples.bank.server import create_app
from foureyes_examples.bank.store import Store


def tls_files(host: str) -> tuple[str | None, str | None]:
    certificate, key = (os.environ.get(f"SAMPLE_BANK_TLS_{part}") or None for part in ("CERT", "KEY"))
    if certificate or key:
        transport.read_identity(certificate, key, "SAMPLE_BANK_TLS")
    elif not transport.may_be_plain(host):
        raise InvalidInput(
            f"The bank will not listen on {host} without TLS. Set SAMPLE_BANK_TLS_CERT and "
            "SAMPLE_BANK_TLS_KEY, or FOUREYES_PLAINTEXT=true."
        )
    return certificate, key


def serve(host: str, port: int, database: Path) -> None:
    token = token_from_environment()
    certificate, key = tls_files(host)
    with closing(Store(database)) as store, _listen(host, port) as listener:
        config = uvicorn.Config(
            create_app(store, token),
            ssl_certfile=certificate,
            ssl_keyfile=key,
            access_log=False,  # Paths hold account numbers.
            log_level="warning",
            timeout_keep_alive=60,  # Longer than the client's, so that it never reuses a closing connection.
            timeout_graceful_shutdown=5,
        )
        name = f"[{host}]" if ":" in host else host
        scheme = "https" if certificate else "http"
        print(f"The sample bank is at {scheme}://{name}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise Unavailable(f"The bank cannot listen on {host}, port {port}: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m foureyes_examples.bank", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8081, help="0 picks a free one")
    parser.add_argument("--database", type=Path, required=True, help="a SQLite file, made if missing")
    arguments = parser.parse_args()
    try:
        with suppress(KeyboardInterrupt):
            serve(arguments.host, arguments.port, arguments.database)
    except FoureyesError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
