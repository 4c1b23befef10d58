"""An OpenID provider on loopback that signs whatever a test asks for."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "urn:foureyes:test"


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


class Issuer(ThreadingHTTPServer):
    """`answers` holds what the token endpoint will say, in order, and `posts` what has been sent to it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.keys = {"first": new_key()}
        self.fetches = 0
        self.is_down = False
        self.answers, self.posts = [], []
        endpoints = {
            f"{it}_endpoint": f"{self.url}/{it}" for it in ("token", "device_authorization", "revocation")
        }
        endpoints["authorization_endpoint"] = f"{self.url}/authorize"
        self.document = {"issuer": self.url, "jwks_uri": f"{self.url}/keys", **endpoints}
        self.host_settings = {"oidc_issuer": self.url, "oidc_audience": AUDIENCE}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def token(self, kid="first", *, key=None, algorithm="ES256", **claims):
        """A claim of `None` is left out."""
        now = int(time.time())
        usual = {"iss": self.url, "aud": AUDIENCE, "iat": now, "exp": now + 600}
        claims = {**usual, "email": "checker@acme.example", "groups": ["risk"], **claims}
        signer = None if algorithm == "none" else key or self.keys[kid]
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, signer, algorithm, {"kid": kid})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/keys":
            return self._answer(self.server.document)
        self.server.fetches += 1
        public = jwt.algorithms.ECAlgorithm.to_jwk
        keys = [public(key.public_key(), True) | {"kid": kid} for kid, key in self.server.keys.items()]
        return self._answer({"keys": keys})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.posts.append((self.path, form))
        device = {
            "device_code": "d",
            "user_code": "CODE",
            "verification_uri": self.server.url,
            "expires_in": 60,
        }
        self._answer(self.server.answers.pop(0) if self.path == "/token" else device | {"interval": 0})

    def _answer(self, body):
        self.send_response(503 if self.server.is_down else 400 if "error" in body else 200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
