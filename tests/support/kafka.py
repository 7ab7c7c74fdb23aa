"""A real Apache Kafka cluster on loopback, run from jars that Maven resolves.

with Kafka(brokers=3, settings={"num.io.threads": 1}) as kafka:
    kafka.create_topic("orders", leaders=[1, 1, 2])
    kafka.set_quota("etl", producer_byte_rate=2e6)
    with kafka.producer("etl", "orders", rate=5e6) as etl:
        etl.measure(10)
"""

import fcntl
import json
import logging
import os
import shlex
import signal
import subprocess
import tempfile
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path
from urllib.request import urlopen

from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from kafka.net import KafkaNetClient
from kafka.protocol.admin import AlterClientQuotasRequest, DescribeClientQuotasRequest

from tests.support.programs import free_ports, require, wait_until
from tests.support.workloads import ConsumerLoad, JavaProducerLoad, ProducerLoad

POM = Path(__file__).with_name("pom.xml")
EXPORTER_RULES = Path(__file__).parents[2] / "deploy" / "jmx-exporter.yaml"
RELEASES = {"4.2": "4.2.1", "3.9": "3.9.2"}
NEWEST = "4.2"
STRIMZI_PLUGIN = "io.strimzi.kafka.quotas.StaticQuotaCallback"

PASSWORD = "s3cret-of-the-tests"  # everyone's
USERS = ("advisor", "etl", "checkout", "CN=etl,O=Acme", "etl@acme.example")
DEFAULT = object()  # Kafka's default entity, for set_quota

_LIGHT_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m")
_TOOLS = {
    "kafka-configs.sh": "kafka.admin.ConfigCommand",
    "kafka-acls.sh": "org.apache.kafka.tools.AclCommand",
    "kafka-topics.sh": "org.apache.kafka.tools.TopicCommand",
}
_EVERY_ACL = AclBindingFilter(
    ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
)
_QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
# Outlives the tests, however they end: when its input closes, it kills the last pids it was told and removes the data.
_JANITOR = 'while read line; do pids=$line; done; [ -z "$pids" ] || { kill -9 $pids; sleep 1; }; rm -rf "$0"'


@cache
def jars(version=NEWEST):
    """The folder of jars, resolved once for each version of Kafka and of the pom."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quota-advisor"
    folder = home / f"kafka-{RELEASES[version]}-{sha256(POM.read_bytes()).hexdigest()[:12]}"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            goal = ("dependency:copy-dependencies", f"-DoutputDirectory={partial}")
            # Kafka 3.9 brings a second logger, which would take the place of ours.
            choice = (f"-Dkafka.version={RELEASES[version]}", "-DexcludeArtifactIds=slf4j-reload4j")
            _run(require("mvn", "maven"), "--batch-mode", "--quiet", "--file", POM, *goal, *choice)
            partial.rename(folder)
    return folder


def java(*arguments, version=NEWEST):
    """The command for a JVM with Kafka on its class path."""
    program = require("java", "default-jre-headless")
    return [program, *_LIGHT_JVM, _QUIET, "-cp", f"{jars(version)}/*", *map(str, arguments)]


class Kafka:
    """Brokers are numbered from 1, and each is also a controller.

    Clients log in by SASL: `users` with PLAIN, and any other name with SCRAM, made on first use. `advisor` is a super
    user. A resource with no ACL is open to all. `listeners` adds to the listeners, as in {"TLS": "SSL"}.
    `rules` is the JMX exporter's file, or None for no exporter. `version` is a key of RELEASES; Kafka's tools and the
    Java producer are always the newest. `plugin` puts Strimzi's quota plugin in charge, with no limit of its own.
    """

    def __init__(
        self,
        brokers=1,
        *,
        settings=None,
        jvm=(),
        users=(),
        rules=EXPORTER_RULES,
        listeners=None,
        version=NEWEST,
        plugin=False,
    ):
        self.version = version
        self.ids = list(range(1, brokers + 1))
        self.settings = dict(settings or {})
        self._jvm, self._rules = jvm, rules
        self._mechanisms = dict.fromkeys((*USERS, *users), "PLAIN")
        self._listeners = {"CLIENT": "SASL_PLAINTEXT", "PEER": "PLAINTEXT", "CTRL": "PLAINTEXT", **(listeners or {})}
        places = [(broker, name) for broker in self.ids for name in (*self._listeners, "EXPORTER")]
        self._ports = dict(zip(places, free_ports(len(places)), strict=True))
        self._running = {}
        if plugin:
            self.settings["client.quota.callback.class"] = STRIMZI_PLUGIN
            self.settings["client.quota.callback.static.kafka.admin.bootstrap.servers"] = self.address("PEER")

    def __enter__(self):
        java(version=self.version)  # skips before there is anything to clean up
        self.folder = Path(tempfile.mkdtemp(prefix="quota-advisor-kafka-"))
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, self.folder], stdin=subprocess.PIPE, text=True, start_new_session=True
        )
        try:
            self.cluster_id = _random_id()
            for broker in self.ids:
                self._format(broker, self.cluster_id)
            self.start(*self.ids)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.admin = None
        for broker in list(self._running):
            self.stop(broker, kill=True)
        self._janitor.communicate()

    # Brokers

    def start(self, *brokers):
        """Returns when they have joined the cluster."""
        for broker in brokers:
            agent = next(jars(self.version).glob("jmx_prometheus_javaagent-*.jar"))
            exporter = [f"-javaagent:{agent}={self.address('EXPORTER', broker)}:{self._rules}"] if self._rules else []
            settings = _write_properties(self.folder / f"{broker}.properties", self._broker_settings(broker))
            with (self.folder / f"{broker}.log").open("a") as log:
                command = java(*exporter, *self._jvm, "kafka.Kafka", settings, version=self.version)
                self._running[broker] = subprocess.Popen(command, stdout=log, stderr=log)
            self._tell_janitor()
        self.admin = AdminClient(self.config("advisor") | {"reconnect.backoff.max.ms": 200})
        wait_until(self._all_joined, "the brokers to start", timeout=300)

    def stop(self, broker, kill=False):
        """Cleanly, so that its partitions move first, or with `kill` as a crash would."""
        process = self._running.pop(broker)
        process.kill() if kill else process.terminate()
        process.wait()
        self._tell_janitor()

    @contextmanager
    def frozen(self, *brokers):
        """They answer nothing meanwhile, and need no restart afterwards."""
        for broker in brokers:
            self._running[broker].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for broker in brokers:
                self._running[broker].send_signal(signal.SIGCONT)

    def address(self, listener="CLIENT", broker=1):
        return f"127.0.0.1:{self._ports[broker, listener]}"

    @property
    def bootstrap(self):
        return ",".join(self.address("CLIENT", broker) for broker in self.ids)

    @property
    def exporters(self):
        """Each broker's `host:port`, for Prometheus to scrape."""
        return [self.address("EXPORTER", broker) for broker in self.ids]

    def metrics(self, broker=1):
        with urlopen(f"http://{self.address('EXPORTER', broker)}/metrics", timeout=60) as reply:
            return reply.read().decode()

    # Clients

    def config(self, user="advisor"):
        """For confluent-kafka."""
        return {
            "bootstrap.servers": self.bootstrap,
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": self._mechanism(user),
            "sasl.username": user,
            "sasl.password": PASSWORD,
            "logger": logging.getLogger("librdkafka"),
        }

    def client_properties(self, user="advisor", password=PASSWORD, more=None):
        """The path of a file for Kafka's own tools, and for `cluster.client_properties`."""
        mechanism = self._mechanism(user)
        module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
        login = f'org.apache.kafka.common.security.{module} required username="{user}" password="{password}";'
        settings = {
            "bootstrap.servers": self.bootstrap,
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": mechanism,
            "sasl.jaas.config": login,
        }
        return _write_properties(self.folder / f"client-{_random_id()}.properties", settings | (more or {}))

    def cluster_section(self, user="advisor", **more):
        """A policy's `cluster` section. As JSON it is also YAML."""
        return {"name": "test", "kind": "kafka", "client_properties": str(self.client_properties(user)), **more}

    def producer(self, user, topic, rate=None, size=10_000, config=None, *, client=None, total=None, defaults=False):
        """On librdkafka, with a queue of 2 MB, or with `defaults` its own of 1 GiB or 100,000 messages."""
        return ProducerLoad(self.config(user) | _named(client) | (config or {}), topic, rate, size, total, defaults)

    def java_producer(self, user, topic, rate=None, size=10_000, config=None, *, client=None, total=None, producers=1):
        """With Kafka's default settings. The producers share one JVM, the `rate` and the `total`."""
        require("javac", "default-jdk-headless")
        properties = self.client_properties(user, more=_named(client) | (config or {}))
        jvm = java(f"-Xmx{256 + 64 * producers}m")  # each buffers 32 MiB
        return JavaProducerLoad(jvm, properties, topic, rate, size, total, producers)

    def consumer(self, user, topic, rate=None, group=None, config=None):
        return ConsumerLoad(self.config(user) | {"group.id": group or f"{user}-{topic}"} | (config or {}), topic, rate)

    # Administration

    def create_topic(self, name, leaders=None, replicas=1, config=None):
        """One partition for each of `leaders`; by default one on each broker."""
        placement = [
            [self.ids[(leader - 1 + n) % len(self.ids)] for n in range(replicas)] for leader in leaders or self.ids
        ]
        topic = NewTopic(name, len(placement), replica_assignment=placement, config=config or {})
        self.admin.create_topics([topic])[name].result()
        wait_until(lambda: self.admin.list_topics(name, timeout=60).topics[name].partitions, f"the topic {name}")
        return name

    def allow(self, user, operation, kind, name="kafka-cluster", pattern="LITERAL"):
        """Adds an ACL, as in allow("etl", "WRITE", "TOPIC", "orders"). The cluster's kind is BROKER."""
        resource = (ResourceType[kind], name, ResourcePatternType[pattern])
        acl = AclBinding(*resource, f"User:{user}", "*", AclOperation[operation], AclPermissionType.ALLOW)
        self.admin.create_acls([acl])[acl].result()
        wait_until(lambda: acl in self.acls(), "the ACL")

    def acls(self):
        return self.admin.describe_acls(_EVERY_ACL).result()

    def clear_acls(self):
        self.admin.delete_acls([_EVERY_ACL])[_EVERY_ACL].result()
        wait_until(lambda: not self.acls(), "the ACLs to go")

    def config_command(self, *arguments):
        """Runs Kafka's own kafka-configs.sh, and returns what it printed."""
        connection = ("--bootstrap-server", self.bootstrap, "--command-config", self.client_properties())
        return _run(*java(_TOOLS["kafka-configs.sh"], *connection, *arguments))

    def run_pasted(self, command):
        """Runs a command line for one of Kafka's scripts, as an administrator whose file is admin.properties."""
        script, *arguments = shlex.split(command)
        arguments = [self.client_properties() if word == "admin.properties" else word for word in arguments]
        return _run(*java(_TOOLS[script], *arguments))

    def quotas(self):
        """Every stored quota, as {(("user", "etl"),): {"producer_byte_rate": 2e6}}. A default's name is None."""
        entries = self._send(DescribeClientQuotasRequest(components=[], strict=False)).entries
        return {
            tuple(sorted((part.entity_type, part.entity_name) for part in entry.entity)): {
                value.key: value.value for value in entry.values
            }
            for entry in entries
        }

    def set_quota(self, user=None, client=None, **values):
        """Behind the advisor's back, as in set_quota(DEFAULT, producer_byte_rate=1e9). None removes a key."""
        parts = (("client-id", client), ("user", user))
        entity = tuple((kind, None if name is DEFAULT else name) for kind, name in parts if name is not None)
        self._alter({entity: values})
        wait_until(lambda: all(self.quotas().get(entity, {}).get(key) == values[key] for key in values), "the quota")

    def clear_quotas(self):
        self._alter({entity: dict.fromkeys(values) for entity, values in self.quotas().items()})
        wait_until(lambda: not self.quotas(), "the quotas to go")

    def _alter(self, quotas):
        Entry = AlterClientQuotasRequest.EntryData
        entries = [
            Entry(
                entity=[Entry.EntityData(entity_type=kind, entity_name=name) for kind, name in entity],
                ops=[Entry.OpData(key=key, value=float(to or 0), remove=to is None) for key, to in values.items()],
            )
            for entity, values in quotas.items()
        ]
        for entry in self._send(AlterClientQuotasRequest(entries=entries, validate_only=False)).entries:
            assert not entry.error_code, entry.error_message

    def _send(self, request):
        broker = min(self._running)
        client = KafkaNetClient(bootstrap_servers=self.address("PEER", broker), receive_message_max_bytes=10**8)
        try:
            client.check_version(timeout_ms=60_000)
            return client.send_and_receive(broker, request)
        finally:
            client.close()

    def _mechanism(self, user):
        if user not in self._mechanisms:
            strength = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
            credential = UserScramCredentialUpsertion(user, strength, PASSWORD.encode())
            self.admin.alter_user_scram_credentials([credential])[user].result()
            known = self.admin.describe_user_scram_credentials
            wait_until(lambda: not known([user])[user].exception(), f"the user {user}")
            self._mechanisms[user] = "SCRAM-SHA-256"
        return self._mechanisms[user]

    def _all_joined(self):
        for broker, process in self._running.items():
            if process.poll() is not None:
                raise RuntimeError(f"Broker {broker} stopped:\n{(self.folder / f'{broker}.log').read_text()[-4000:]}")
        try:
            return set(self._running) <= set(self.admin.list_topics(timeout=2).brokers)
        except KafkaException:
            return False

    def _tell_janitor(self):
        print(*(process.pid for process in self._running.values()), file=self._janitor.stdin, flush=True)

    def _format(self, broker, cluster_id):
        """All that a broker needs of `kafka-storage.sh format`, without the seconds that another JVM takes."""
        (data := self.folder / str(broker)).mkdir()
        identity = {"version": 1, "cluster.id": cluster_id, "node.id": broker, "directory.id": _random_id()}
        _write_properties(data / "meta.properties", identity)

    def _broker_settings(self, broker):
        listeners = {name: f"{name}://{self.address(name, broker)}" for name in self._listeners}
        plain = " ".join(f'"user_{user}"="{PASSWORD}"' for user, how in self._mechanisms.items() if how == "PLAIN")
        security = "org.apache.kafka.common.security"
        return {
            "node.id": broker,
            "process.roles": "broker,controller",
            "log.dirs": self.folder / str(broker),
            "controller.quorum.voters": ",".join(f"{n}@{self.address('CTRL', n)}" for n in self.ids),
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in self._listeners.items()),
            "controller.listener.names": "CTRL",
            "inter.broker.listener.name": "PEER",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
            "listener.name.client.plain.sasl.jaas.config": f"{security}.plain.PlainLoginModule required {plain};",
            "listener.name.client.scram-sha-256.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:advisor",
            "allow.everyone.if.no.acl.found": "true",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": len(self.ids),
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "num.network.threads": 2,
            "num.io.threads": 2,
            "background.threads": 2,
            "log.cleaner.dedupe.buffer.size": 2**21,
            # A starved machine must not look like a lost broker.
            "controller.quorum.fetch.timeout.ms": 6000,
            "broker.session.timeout.ms": 18_000,
            "broker.heartbeat.interval.ms": 500,
        } | self.settings


def _named(client):
    return {} if client is None else {"client.id": client}


def _random_id():
    return urlsafe_b64encode(b"\x10" + os.urandom(15)).decode().rstrip("=")  # Kafka's ids never start with a dash


def _write_properties(path, settings):
    # But for the quote, the escapes of JSON are those of a properties file.
    lines = (f"{key}={json.dumps(str(value))[1:-1]}\n".replace('\\"', '"') for key, value in settings.items())
    path.write_text("".join(lines))
    return path


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
