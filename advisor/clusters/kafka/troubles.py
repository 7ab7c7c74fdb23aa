"""Turns a failure to connect into its cause and its fix. kafka-python gives most causes only as text."""

import re
import time

from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient

from advisor.clusters.kafka.connection import Connection, Login
from advisor.domain.errors import ClusterError

_SECOND_OPINION_TIMEOUT = 5.0  # seconds

# What is said, its cause, and its fix. The first match wins.
_KNOWN = (
    (
        "mismatch",
        "The TLS certificate of {address} is for another host.",
        "Use a host name that the certificate lists, or leave ssl.endpoint.identification.algorithm empty.",
    ),
    (
        "certificate has expired",
        "The TLS certificate of {address} has expired.",
        "Renew it, or correct this machine's clock.",
    ),
    (
        "CERTIFICATE_VERIFY_FAILED",
        "The TLS certificate of {address} is not trusted.",
        "Give the certificate of the brokers' authority, as PEM, in ssl.truststore.location.",
    ),
    (
        "ALERT_.*(CERTIFICATE|UNKNOWN_CA)",
        "{address} wants a TLS client certificate, and got none that it trusts.",
        "Give a key and a certificate that the brokers trust, as PEM, in ssl.keystore.location.",
    ),
    (
        "DNS|ECONNREFUSED|UNREACH|unable to connect|Connection timed out",
        "Cannot reach a broker at {address} ({said}).",
        "Check the bootstrap address, and that this machine can reach it.",
    ),
)


class Trouble(ClusterError):
    """A failure whose fix `check` shows apart."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause} {fix}")
        self.cause, self.fix = cause, fix


class LoginRefused(Trouble):
    """The broker is there, and will not let the advisor in."""


def explain(said: str, connection: Connection) -> Trouble:
    (address,) = connection.addresses
    said = said.removeprefix("KafkaConnectionError: ")
    if login := connection.login:
        # kafka-python drops a refusal that arrives together with the hang-up. librdkafka reads it.
        verdict = _second_opinion(connection) if "disconnected" in said else said
        if refusal := _refusal(verdict, address, login):
            return refusal
    for sign, cause, fix in _KNOWN:
        if re.search(sign, said):
            return Trouble(cause.format(address=address, said=said), fix)
    also = ", and give a client certificate if it wants one" if connection.tls else ""
    fix = f"Set security.protocol in the client properties to that of the broker's listener on this port{also}."
    return Trouble(f"{address} did not answer over {connection.protocol} ({said}).", fix)


def _refusal(said: str, address: str, login: Login) -> LoginRefused | None:
    if re.search("Unsupported ?SASL ?mechanism", said, re.IGNORECASE):
        return LoginRefused(f"{address} does not offer {login.mechanism}.", "Set sasl.mechanism to one that it does.")
    if not re.search("SASL ?authentication", said, re.IGNORECASE) or "timed out" in said:
        return None
    if login.tokens:
        return LoginRefused(f"{address} refused the Google token.", "Grant the account roles/managedkafka.client.")
    cause = f"{address} refused the login of {login.username}: the user name or the password is wrong."
    return LoginRefused(cause, "Correct them in sasl.jaas.config, in the client properties.")


def _second_opinion(connection: Connection) -> str:
    errors: list[KafkaError] = []
    config = connection.client_config()
    config["error_cb"] = errors.append
    client = AdminClient(config)
    deadline = time.monotonic() + _SECOND_OPINION_TIMEOUT
    while not errors and time.monotonic() < deadline:
        client.poll(0.05)
    return errors[0].str() if errors and errors[0].code() == KafkaError._AUTHENTICATION else ""
