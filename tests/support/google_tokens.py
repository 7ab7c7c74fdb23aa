"""A loopback stand-in for Google's token endpoint, and a service account's key file that points at it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from tests.support.authority import key_pem

ACCOUNT = "advisor@test-project.iam.gserviceaccount.com"


class TokenServer:
    """Gives `access-1`, `access-2` and so on, for assertions that the key in `credentials` signed."""

    def __init__(self, folder):
        self.lifetime = 3600
        self.revoked = False
        self.scopes = []  # one for each token given
        self.credentials = folder / "service-account.json"
        key = rsa.generate_private_key(65537, 2048)
        self._public_key = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self._answer
        account = {"type": "service_account", "client_email": ACCOUNT, "project_id": "test-project"}
        address = f"http://127.0.0.1:{self._server.server_port}/token"
        self.credentials.write_text(json.dumps(account | {"private_key": key_pem(key), "token_uri": address}))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, form):
        assert form["grant_type"] == ["urn:ietf:params:oauth:grant-type:jwt-bearer"]
        claims = jwt.decode(form["assertion"][0], certs=self._public_key)
        if self.revoked or claims["iss"] != ACCOUNT:
            return 400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
        self.scopes.append(claims["scope"])
        return 200, {"access_token": f"access-{len(self.scopes)}", "expires_in": self.lifetime, "token_type": "Bearer"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, reply = self.server.answer(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass
