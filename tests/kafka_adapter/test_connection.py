import socket

import pytest

from advisor.clusters.kafka import KafkaCluster, client_config, wire
from advisor.clusters.kafka.connection import Connection
from advisor.domain.errors import ClusterError, InputError
from advisor.policy.cluster import ClusterSection
from tests.support.programs import free_ports

SCRAM = """\
bootstrap.servers=SASL_SSL://127.0.0.1:9093, [::1]:9094
security.protocol = sasl_ssl
sasl.mechanism: SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\
    username="advisor" \\
    password="hunter2;=x";
"""


@pytest.fixture
def section(tmp_path):
    def with_properties(text, encoding="utf-8", **more):
        (path := tmp_path / "client.properties").write_text(text, encoding)
        return ClusterSection(name="test", kind="kafka", client_properties=path, **more)

    return with_properties


def test_java_settings_become_librdkafkas(section):
    config = client_config(section(SCRAM))
    assert config["bootstrap.servers"] == "127.0.0.1:9093,[::1]:9094"
    assert (config["security.protocol"], config["sasl.mechanism"]) == ("SASL_SSL", "SCRAM-SHA-512")
    assert (config["sasl.username"], config["sasl.password"]) == ("advisor", "hunter2;=x")
    assert config["ssl.endpoint.identification.algorithm"] == "https"
    assert client_config(section(SCRAM.replace("\n", "\r\n"), "utf-8-sig")) == config


def test_the_policys_bootstrap_wins(section):
    assert Connection.read(section(SCRAM, bootstrap="127.0.0.1:19092")).addresses == ("127.0.0.1:19092",)


def test_a_printed_connection_shows_no_password(section):
    assert "hunter2" not in repr(Connection.read(section(SCRAM + "ssl.key.password=hunter2")))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("bootstrap.servers=broker", "as host:port"),
        ("bootstrap.servers=broker:99999", "as host:port"),
        ("bootstrap.servers=", "as host:port"),
        ("security.protocol=TLS", "must be one of PLAINTEXT, SSL"),
        ("sasl.mechanism=GSSAPI", "Cannot log in with GSSAPI"),
        ("sasl.mechanism=OAUTHBEARER", "OAUTHBEARER with kind: google-managed"),
        ('sasl.jaas.config=Module required password="hunter2";', "needs username="),
        ("ssl.truststore.location=absent.pem", "Cannot read the truststore .*absent.pem"),
        ("ssl.truststore.location=store.jks", r"keytool -list -rfc -keystore \S+/store.jks > truststore.pem"),
        ("ssl.keystore.location=store.jks", "openssl pkcs12 -in converted.p12 -out keystore.pem"),
        ("ssl.truststore.certificates=hunter2", "holds no certificate"),
    ],
)
def test_a_wrong_setting_is_named(section, tmp_path, setting, message):
    (tmp_path / "store.jks").write_bytes(b"\xfe\xed\xfe\xed\x00\x00\x00\x02")
    with pytest.raises(InputError, match=message) as refusal:
        KafkaCluster(section(SCRAM + setting))
    assert "hunter2" not in str(refusal.value)


def test_a_closed_port_is_named():
    address = f"127.0.0.1:{free_ports(1)[0]}"
    cluster = KafkaCluster(ClusterSection(name="test", kind="kafka", bootstrap=address))
    for call in (cluster.quotas, cluster.health, cluster.refusal_to_write):
        with pytest.raises(ClusterError, match=f"Cannot reach a broker at {address}"):
            call()


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_a_silent_server_is_given_up_on(section, monkeypatch, protocol):
    monkeypatch.setattr(wire, "CONNECT_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"{address} did not answer over {protocol}"):
            KafkaCluster(section(f"security.protocol={protocol}", bootstrap=address)).quotas()
