"""What is particular to Google's Managed Service for Apache Kafka: its tokens and its capacity."""

import json
import os
import threading
import time
from base64 import urlsafe_b64encode
from dataclasses import dataclass, field
from datetime import UTC
from functools import partial
from typing import Any

from advisor.domain.errors import ClusterError, InputError
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.units import MB
from advisor.policy.cluster import GoogleSection

KAFKA_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
MONITORING_SCOPE = "https://www.googleapis.com/auth/monitoring.read"

_WRITES_PER_VCPU = 20 * MB
_READS_PER_WRITE = 4  # a byte read costs a quarter of a byte written
_TOKEN_TIMEOUT = 10


@dataclass(frozen=True, slots=True)
class Token:
    value: str = field(repr=False)
    expires: float  # seconds since the epoch


class GoogleTokens:
    """Access tokens for one scope, renewed a few minutes before they expire. Nothing is read until the first use."""

    def __init__(self, section: GoogleSection, scope: str) -> None:
        self._section = section
        self._scope = scope
        self._credentials: Any = None
        self._lock = threading.Lock()  # librdkafka asks from a thread of its own

    def access_token(self) -> Token:
        """Raises ClusterError when Google gives none."""
        try:
            from google.auth.exceptions import GoogleAuthError
            from google.auth.transport.requests import Request
        except ImportError:
            raise InputError("Google credentials need google-auth: install quota-advisor[google].") from None

        with self._lock:
            try:
                self._credentials = credentials = self._credentials or self._load()
                if not credentials.valid:
                    credentials.refresh(partial(Request(), timeout=_TOKEN_TIMEOUT))
            except (GoogleAuthError, OSError, ValueError, AttributeError) as error:  # the last for stray JSON
                self._credentials = None  # the key may have been replaced by the next try
                fix = "Check cluster.google.credentials, or Application Default Credentials if that is not set."
                raise ClusterError(f"Google gave no access token: {_first_part(error)}. {fix}") from None
            return Token(credentials.token, credentials.expiry.replace(tzinfo=UTC).timestamp())

    def kafka_token(self) -> Token:
        """The brokers take no bare access token, but one in place of a JWT's signature."""
        access = self.access_token()  # first, since credentials may learn their address from it
        principal = self._section.principal or getattr(self._credentials, "service_account_email", None)
        if not principal:
            raise InputError("These Google credentials name no service account; set cluster.google.principal.")
        header = {"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"}
        claims = {"iss": "Google", "sub": principal, "iat": int(time.time()), "exp": int(access.expires)}
        parts = (json.dumps(header), json.dumps(claims), access.value)
        return Token(".".join(urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts), access.expires)

    def _load(self) -> Any:
        import google.auth

        auth: Any = google.auth  # only partly typed
        if self._section.credentials:
            if not os.path.exists(self._section.credentials):  # the "path" may be a key, so it is not shown
                raise ValueError("the file was not found")
            return auth.load_credentials_from_file(str(self._section.credentials), scopes=[self._scope])[0]
        return auth.default(scopes=[self._scope])[0]


def capacity(section: GoogleSection) -> Quota:
    """From Google's sizing rule, in which both directions draw on one budget of bytes written.

    Ingress is what fills it when each byte is replicated and read once. Egress is what readers get from half of it.
    Three vCPUs and three replicas give 16 MB/s in and 120 MB/s out.
    """
    if section.vcpus is None:
        return NO_QUOTA
    budget = section.vcpus * _WRITES_PER_VCPU
    return Quota(budget / (section.replicas * (1 + 1 / _READS_PER_WRITE)), budget / 2 * _READS_PER_WRITE)


def _first_part(error: Exception) -> str:
    """google-auth adds the server's whole reply as a second argument."""
    return str(error if isinstance(error, OSError) or not error.args else error.args[0]).rstrip(".")
