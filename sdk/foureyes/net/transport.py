"""When a connection must use TLS, and the files that it is set up from."""

import ipaddress
import os
import ssl
from pathlib import Path

from foureyes.errors import InvalidInput

TLS_SCHEME = "tls://"


def is_loopback(host: str) -> bool:
    """By its spelling alone, since what a name resolves to can change."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def may_be_plain(host: str) -> bool:
    return is_loopback(host) or os.environ.get("FOUREYES_PLAINTEXT", "").lower() == "true"


def uses_tls(address: str) -> bool:
    """Whether a client does. It never falls back to plaintext."""
    is_asked = any(map(os.environ.get, ("FOUREYES_TLS_CA", "FOUREYES_TLS_CLIENT_CERT")))
    return is_asked or address.startswith(TLS_SCHEME) or not may_be_plain(address.rpartition(":")[0])


def read_authorities(path: str | Path, setting: str) -> bytes:
    try:
        ssl.create_default_context(cafile=path)
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidInput(f"{setting} is not a PEM file of TLS certificates: {error.strerror}.") from None


def read_identity(certificate: str | Path | None, key: str | Path | None, prefix: str) -> tuple[bytes, bytes]:
    """The key and the chain, from PREFIX_KEY and PREFIX_CERT. gRPC would not say what is wrong."""
    if not (certificate and key):
        raise InvalidInput(f"Set both {prefix}_CERT and {prefix}_KEY.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        return Path(key).read_bytes(), Path(certificate).read_bytes()
    except OSError as error:
        raise InvalidInput(
            f"{prefix}_CERT and {prefix}_KEY are not PEM files of a TLS certificate and its unencrypted key: "
            f"{error.strerror}."
        ) from None


def client_files() -> tuple[bytes | None, bytes | None, bytes | None]:
    """The roots to trust, then this client's own key and chain. With no system bundle, gRPC has its own."""
    trusted = os.environ.get("FOUREYES_TLS_CA")
    if trusted:
        roots: bytes | None = read_authorities(trusted, "FOUREYES_TLS_CA")
    else:
        bundle = ssl.get_default_verify_paths().cafile
        roots = Path(bundle).read_bytes() if bundle else None
    certificate, key = (os.environ.get(f"FOUREYES_TLS_CLIENT_{part}") for part in ("CERT", "KEY"))
    if certificate or key:
        return roots, *read_identity(certificate, key, "FOUREYES_TLS_CLIENT")
    return roots, None, None


def check_web_listener(who: str, listen: str, cert: Path | None, key: Path | None) -> None:
    if cert or key:
        read_identity(cert, key, "FOUREYES_TLS")
    elif not may_be_plain(listen.rpartition(":")[0]):
        raise InvalidInput(
            f"{who} will not listen on {listen} without TLS. Set FOUREYES_TLS_CERT "
            "and FOUREYES_TLS_KEY, or FOUREYES_PLAINTEXT=true behind a proxy that has it."
        )
