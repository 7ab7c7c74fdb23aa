"""Each way of connecting, against a real broker that has a listener for each."""

import re
import subprocess

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from advisor.clusters.google import KAFKA_SCOPE
from advisor.clusters.kafka import KafkaCluster
from advisor.clusters.kafka.canary import Canary
from advisor.domain.errors import AdvisorError, ClusterError, InputError
from advisor.domain.quota import Quota
from advisor.policy.cluster import ClusterSection
from tests.support.authority import Authority
from tests.support.google_tokens import ACCOUNT
from tests.support.kafka import PASSWORD, Kafka
from tests.support.programs import require, wait_until

pytestmark = [pytest.mark.kafka, pytest.mark.filterwarnings("ignore:.*load_credentials_from_file")]

AUTHORITY = Authority()
KEY, CERTIFICATE = AUTHORITY.issue("CN=advisor,O=Acme")
SECURITY = "org.apache.kafka.common.security"
TRUSTING = "ssl.truststore.location=ca.pem\n"
TLS = TRUSTING + "security.protocol=SSL\n"
SASL = TRUSTING + f'security.protocol=SASL_SSL\nsasl.jaas.config=M required username="advisor" password="{PASSWORD}";\n'


def inline(pem):
    return pem.strip().replace("\n", " \\\n  ")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    stores = tmp_path_factory.mktemp("stores")
    (stores / "ca.pem").write_text(AUTHORITY.certificate)
    (stores / "broker.pem").write_text("".join(AUTHORITY.issue("CN=broker")))
    (stores / "other.pem").write_text("".join(AUTHORITY.issue("CN=other", host="other.example")))
    sasl, oauth = "listener.name.sasl", f"{SECURITY}.oauthbearer"
    settings = {
        "super.users": f"User:ANONYMOUS;User:advisor;User:CN=advisor,O=Acme;User:{ACCOUNT}",
        "allow.everyone.if.no.acl.found": "false",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": stores / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": stores / "ca.pem",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": stores / "other.pem",
        f"{sasl}.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        f"{sasl}.plain.sasl.jaas.config": f'{SECURITY}.plain.PlainLoginModule required user_advisor="{PASSWORD}";',
        f"{sasl}.scram-sha-512.sasl.jaas.config": f"{SECURITY}.scram.ScramLoginModule required;",
        f"{sasl}.oauthbearer.sasl.jaas.config": f"{oauth}.OAuthBearerLoginModule required;",
        f"{sasl}.oauthbearer.sasl.server.callback.handler.class": f"{oauth}.OAuthBearerValidatorCallbackHandler",
        # It takes the principal and the expiry from the claims. Only Google could check the access token.
        "sasl.oauthbearer.jwt.validator.class": f"{oauth}.ClientJwtValidator",
        f"{sasl}.oauthbearer.connections.max.reauth.ms": 1_800_000,
    }
    listeners = {"TLS": "SSL", "MTLS": "SSL", "MISNAMED": "SSL", "SASL": "SASL_SSL"}
    with Kafka(settings=settings, listeners=listeners, rules=None) as kafka:
        strength = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        credential = UserScramCredentialUpsertion("advisor", strength, PASSWORD.encode())
        kafka.admin.alter_user_scram_credentials([credential])["advisor"].result()
        kafka.create_topic("canary")
        yield kafka


@pytest.fixture
def section(secured, tmp_path):
    stranger = Authority("CN=stranger")
    files = {
        "ca.pem": AUTHORITY.certificate,
        "me.pem": KEY + CERTIFICATE,
        "locked.pem": "".join(AUTHORITY.issue("CN=advisor,O=Acme", password="open sesame")),
        "stranger-ca.pem": stranger.certificate,
        "stranger.pem": "".join(stranger.issue("CN=advisor,O=Acme")),
    }

    def reaching(listener, properties, kind="kafka", **more):
        for name, text in (files | {"client.properties": properties}).items():
            (tmp_path / name).write_text(text)
        where = {"bootstrap": secured.address(listener), "client_properties": tmp_path / "client.properties"}
        return ClusterSection(name="test", kind=kind, canary_topic="canary", **where, **more)

    return reaching


def assert_works(section):
    """Through both libraries: kafka-python for quotas, and librdkafka for the rest."""
    cluster = KafkaCluster(section)
    tenant = section.client_properties.parent.name
    assert cluster.write({tenant: Quota(2e6)}) == {}
    assert wait_until(lambda: cluster.quotas().get(tenant)) == Quota(2e6)
    assert cluster.topics() == ["canary"]


WORKING = {
    "tls": ("TLS", TLS),
    "any host": ("MISNAMED", TLS + "ssl.endpoint.identification.algorithm="),
    "mtls": ("MTLS", TLS + "ssl.keystore.type=PEM\nssl.keystore.location=me.pem"),
    "locked key": ("MTLS", TLS + "ssl.keystore.location=locked.pem\nssl.key.password=open sesame"),
    "inline": (
        "MTLS",
        f"security.protocol=SSL\nssl.truststore.certificates={inline(AUTHORITY.certificate)}\n"
        f"ssl.keystore.key={inline(KEY)}\nssl.keystore.certificate.chain={inline(CERTIFICATE)}",
    ),
    "plain": ("SASL", SASL + "sasl.mechanism=PLAIN"),
    "scram": ("SASL", SASL + "sasl.mechanism=SCRAM-SHA-512"),
}
FAILING = {
    "unknown authority": ("TLS", TLS + "ssl.truststore.location=stranger-ca.pem", "is not trusted.*ssl.truststore"),
    "other host": ("MISNAMED", TLS, "is for another host"),
    "no certificate": ("MTLS", TLS, "client certificate"),
    "strange certificate": ("MTLS", TLS + "ssl.keystore.location=stranger.pem", "client certificate"),
    "key password": ("MTLS", TLS + "ssl.keystore.location=locked.pem", "Check ssl.key.password"),
    "no tls": ("TLS", "", "did not answer over PLAINTEXT.*Set security.protocol"),
    "needless tls": ("PEER", TLS, "did not answer over SSL.*Set security.protocol"),
    "no login": ("SASL", TLS, "did not answer over SSL.*Set security.protocol"),
    "mechanism": ("SASL", SASL + "sasl.mechanism=SCRAM-SHA-256", "does not offer SCRAM-SHA-256"),
    "password": ("SASL", SASL.replace(PASSWORD, "guess") + "sasl.mechanism=PLAIN", "the password is wrong"),
}


@pytest.mark.parametrize("case", WORKING)
def test_connects(section, case):
    assert_works(section(*WORKING[case]))


@pytest.mark.parametrize("case", FAILING)
def test_says_why_it_cannot_connect(section, case):
    listener, properties, message = FAILING[case]
    with pytest.raises(AdvisorError, match=message):
        KafkaCluster(section(listener, properties)).health()


def test_the_commands_that_convert_a_store_work(section, tmp_path):
    require("keytool", "default-jre-headless"), require("openssl", "openssl")
    key = serialization.load_pem_private_key(KEY.encode(), None)
    own, authority = (x509.load_pem_x509_certificate(pem.encode()) for pem in (CERTIFICATE, AUTHORITY.certificate))
    lock = serialization.BestAvailableEncryption(b"changeit")
    (tmp_path / "keystore.p12").write_bytes(pkcs12.serialize_key_and_certificates(b"me", key, own, [authority], lock))
    trusted = [pkcs12.PKCS12Certificate(authority, b"ca")]
    (tmp_path / "truststore.p12").write_bytes(pkcs12.serialize_java_truststore(trusted, lock))
    answers = {  # to the tools' prompts
        "keytool -list": "-storepass changeit",
        "keytool -importkeystore": "-srcstorepass changeit -deststorepass changeit",
        "openssl pkcs12": "-passin pass:changeit -passout pass:changeit",
    }

    properties = "security.protocol=SSL\nssl.key.password=changeit\n"
    for store in ("truststore", "keystore"):
        with pytest.raises(InputError) as refusal:
            KafkaCluster(section("MTLS", f"{properties}ssl.{store}.location={store}.p12"))
        for tool, rest in re.findall(r"^  (\S+ \S+) (.*)", str(refusal.value), re.MULTILINE):
            subprocess.run(f"{tool} {answers[tool]} {rest}", shell=True, cwd=tmp_path, check=True, capture_output=True)
        properties += f"ssl.{store}.location={store}.pem\n"
    assert_works(section("MTLS", properties))


def test_google_tokens_log_in_and_are_renewed(section, token_server, monkeypatch):
    monkeypatch.setattr("advisor.clusters.kafka.canary.TIMEOUT", 1.5)
    google = section("SASL", TRUSTING, "google-managed", google={"credentials": token_server.credentials, "vcpus": 3})
    assert_works(google)
    assert set(token_server.scopes) == {KAFKA_SCOPE}

    token_server.lifetime = 3  # the broker ends a session when its token expires
    cluster, canary = KafkaCluster(google), Canary(google)
    assert cluster.health().capacity == Quota(16e6, 120e6)
    wait_until(canary.measure)
    given = len(token_server.scopes)
    wait_until(lambda: canary.measure() and len(token_server.scopes) >= given + 2)

    token_server.revoked = True
    with pytest.raises(ClusterError, match="Google gave no access token"):
        cluster.health()
    wait_until(lambda: canary.measure() is None)
