"""A time-stamping authority on loopback, whose answers come from `openssl ts`."""

import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

CONFIG = """
[tsa]
default_tsa = it
[it]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256
ess_cert_id_alg = sha256
"""


def _certificate(name, key, issuer_key, extension, until):
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={it}") for it in (name, "root"))
    since = datetime.now(UTC) - timedelta(days=2)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(since).not_valid_after(until).add_extension(extension, critical=True)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(Encoding.PEM)


class Authority:
    def __init__(self, folder, lasts=timedelta(days=1)):
        folder.mkdir()
        self.folder, self.root, self.until = folder, folder / "root.pem", datetime.now(UTC) + lasts
        self.answer = self.reply
        """What the server does with a request. `None` as its result is a 503."""
        root, signer = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        usage = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
        self.root.write_bytes(_certificate("root", root, root, x509.BasicConstraints(True, None), self.until))
        (folder / "signer.pem").write_bytes(_certificate("signer", signer, root, usage, self.until))
        (folder / "signer.key").write_bytes(
            signer.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        )
        (folder / "serial").write_text("01\n")
        (folder / "tsa.cnf").write_text(CONFIG)

    def openssl(self, *words):
        return subprocess.run(
            ["openssl", "ts", *words], cwd=self.folder, check=True, capture_output=True
        ).stdout

    def reply(self, request):
        (self.folder / "request").write_bytes(request)
        return self.openssl("-reply", "-config", "tsa.cnf", "-queryfile", "request")

    def stamp(self, data):
        (self.folder / "data").write_bytes(data)
        return self.reply(self.openssl("-query", "-data", "data", "-sha256", "-cert"))

    @contextmanager
    def serving(self):
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = authority.answer(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(503 if body is None else 200)
                self.end_headers()
                self.wfile.write(body or b"")

            def log_message(self, *_):
                pass

        with HTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
            server.request_queue_size = 32
            server.server_bind()
            server.server_activate()
            self.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()
