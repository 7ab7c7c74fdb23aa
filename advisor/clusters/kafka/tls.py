"""The `ssl.*` settings of a client.properties, as PEM text that both Kafka libraries take."""

import shlex
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile

from advisor.clusters.kafka.properties import pem_blocks
from advisor.domain.errors import InputError

_CONVERSIONS = {
    "truststore": ("keytool -list -rfc -keystore {store} > truststore.pem",),
    "keystore": (
        "keytool -importkeystore -srckeystore {store} -destkeystore converted.p12 -deststoretype PKCS12",
        "openssl pkcs12 -in converted.p12 -out keystore.pem  # its new pass phrase is ssl.key.password",
    ),
}


@dataclass(frozen=True, slots=True)
class Tls:
    authorities: str  # when empty, the system's
    certificates: str
    key: str = field(repr=False)
    key_password: str = field(repr=False)
    checks_hostname: bool

    @classmethod
    def read(cls, settings: Mapping[str, str], folder: Path) -> "Tls":
        trusted = _store(settings, "truststore", folder) or settings.get("ssl.truststore.certificates", "")
        inline = settings.get("ssl.keystore.key", "") + settings.get("ssl.keystore.certificate.chain", "")
        own = _store(settings, "keystore", folder) or inline
        return cls(
            _required(trusted, "CERTIFICATE", "truststore"),
            _required(own, "CERTIFICATE", "keystore"),
            _required(own, "PRIVATE KEY", "keystore"),
            settings.get("ssl.key.password", ""),
            checks_hostname=settings.get("ssl.endpoint.identification.algorithm") != "",
        )

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.checks_hostname
        try:
            context.load_verify_locations(cadata=self.authorities) if self.authorities else context.load_default_certs()
        except ssl.SSLError:
            raise InputError("A certificate in the truststore is damaged; copy it again.") from None
        if self.key:
            with NamedTemporaryFile("w") as file:  # the ssl module takes a key only from a file; this one is private
                print(self.key, self.certificates, sep="", file=file, flush=True)
                try:
                    context.load_cert_chain(file.name, password=self.key_password)
                except ssl.SSLError:
                    fix = "Check ssl.key.password, and that the key belongs to the first certificate."
                    raise InputError(f"The keystore's key cannot be used. {fix}") from None
        return context


def _store(settings: Mapping[str, str], store: str, folder: Path) -> str:
    if not (location := settings.get(f"ssl.{store}.location")):
        return ""
    path = folder / location
    try:
        text = path.read_text(encoding="latin-1")
    except OSError as error:
        raise InputError(f"Cannot read the {store} {path}: {error.strerror}.") from None
    if "-----BEGIN " not in text:
        steps = "\n".join(f"  {step}" for step in _CONVERSIONS[store]).format(store=shlex.quote(str(path)))
        raise InputError(
            f"The {store} {path} is not PEM, and JKS and PKCS12 cannot be read.\nConvert it:\n{steps}\n"
            f"Then set ssl.{store}.type=PEM and ssl.{store}.location={store}.pem, and remove ssl.{store}.password."
        )
    return text


def _required(text: str, kind: str, store: str) -> str:
    blocks = pem_blocks(text, kind)
    if text and not blocks:
        raise InputError(f"The {store} holds no {kind.lower()}: add a block from -----BEGIN {kind}----- to its end.")
    return blocks
