"""How to reach the brokers and log in, from the policy and the client.properties that Kafka's own tools take."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from advisor.clusters.google import KAFKA_SCOPE, GoogleTokens
from advisor.clusters.kafka.properties import parse_jaas, parse_properties
from advisor.clusters.kafka.tls import Tls
from advisor.domain.errors import InputError
from advisor.policy.cluster import ClusterSection

CLIENT_ID = "quota-advisor"

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISM = re.compile("[A-Z0-9_-]{1,20}")  # as RFC 4422 allows
_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_GOOGLE_DEFAULTS = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
_ADDRESS = re.compile(r"(?:\w+://)?((?:[\w.-]{1,253}|\[[\da-fA-F:.]+\]):(\d{1,5}))")


@dataclass(frozen=True, slots=True)
class Login:
    mechanism: str
    username: str = ""
    password: str = field(default="", repr=False)
    tokens: GoogleTokens | None = None


@dataclass(frozen=True, slots=True)
class Connection:
    addresses: tuple[str, ...]
    protocol: str
    tls: Tls | None
    login: Login | None

    @classmethod
    def read(cls, section: ClusterSection) -> "Connection":
        """Raises InputError."""
        path = section.client_properties
        settings = (_GOOGLE_DEFAULTS if section.kind == "google-managed" else {}) | (_settings(path) if path else {})
        protocol = settings.get("security.protocol", "PLAINTEXT").upper()
        if protocol not in _PROTOCOLS:
            raise InputError(f"security.protocol in {path} must be one of {', '.join(_PROTOCOLS)}.")
        return cls(
            parse_addresses(section.bootstrap or settings.get("bootstrap.servers", "")),
            protocol,
            Tls.read(settings, path.parent if path else Path()) if protocol.endswith("SSL") else None,
            _login(settings, section) if protocol.startswith("SASL") else None,
        )

    def client_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {
            "bootstrap.servers": ",".join(self.addresses),
            "client.id": CLIENT_ID,
            "security.protocol": self.protocol,
            "allow.auto.create.topics": False,
            "log_level": 0,  # failures are raised, once; librdkafka would print each retry
        }
        if tls := self.tls:
            pems = {"ssl.ca.pem": tls.authorities, "ssl.certificate.pem": tls.certificates, "ssl.key.pem": tls.key}
            config |= {key: text for key, text in (pems | {"ssl.key.password": tls.key_password}).items() if text}
            config["ssl.endpoint.identification.algorithm"] = "https" if tls.checks_hostname else "none"
        if login := self.login:
            config["sasl.mechanism"] = login.mechanism
            if tokens := login.tokens:
                tokens.kafka_token()  # fails here with its reason; in the callback it would only time out
                config["oauth_cb"] = lambda _: ((token := tokens.kafka_token()).value, token.expires)
            else:
                config |= {"sasl.username": login.username, "sasl.password": login.password}
        return config


def client_config(section: ClusterSection) -> dict[str, Any]:
    """For any confluent-kafka client. It holds secrets. A client renews a Google token only while it is polled."""
    return Connection.read(section).client_config()


def _settings(path: Path) -> dict[str, str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:  # what was given as its path may be its contents
        raise InputError(f"Cannot read the file named by cluster.client_properties: {error.strerror}.") from None
    return {key: value.strip() for key, value in parse_properties(text).items()}


def parse_addresses(bootstrap: str) -> tuple[str, ...]:
    matches = [_ADDRESS.fullmatch(address) for address in bootstrap.replace(",", " ").split()]
    addresses = tuple(match[1] for match in matches if match and int(match[2]) < 2**16)
    if not addresses or len(addresses) < len(matches):
        raise InputError("Give the bootstrap servers as host:port, with commas between them.")
    return addresses


def _login(settings: dict[str, str], section: ClusterSection) -> Login:
    path = section.client_properties
    mechanism = settings.get("sasl.mechanism", "GSSAPI").upper()
    if mechanism == "OAUTHBEARER" and section.kind == "google-managed":
        return Login(mechanism, tokens=GoogleTokens(section.google, KAFKA_SCOPE))
    if mechanism not in _PASSWORD_MECHANISMS:
        supported = f"{', '.join(_PASSWORD_MECHANISMS)}, or OAUTHBEARER with kind: google-managed"
        shown = mechanism if _MECHANISM.fullmatch(mechanism) else "this mechanism"  # it may run on into the next line
        raise InputError(f"Cannot log in with {shown}. Set sasl.mechanism in {path} to {supported}.")
    options = parse_jaas(settings.get("sasl.jaas.config", ""))
    if not (options.get("username") and options.get("password")):
        raise InputError(f'sasl.jaas.config in {path} needs username="..." and password="...".')
    return Login(mechanism, options["username"], options["password"])
