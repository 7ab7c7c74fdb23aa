"""The stand-in's Client Quotas API."""

from datetime import timedelta
from itertools import count

from advisor.domain.quota import Quota

ENVIRONMENT = "env-test01"
CLUSTER = "lkc-test01"
PATH = "/kafka-quotas/v1/client-quotas"
_HOST = "https://api.confluent.invalid"  # a client must not follow the links in a reply
_RATES = ("ingress_byte_rate", "egress_byte_rate")


class Refused(Exception):
    def __init__(self, status, detail, headers=()):
        self.status = status
        self.body = {"errors": [{"id": "0", "status": str(status), "detail": detail, "source": {}}]}
        self.headers = headers


def require(condition, detail, status=400):
    if not condition:
        raise Refused(status, detail)


class Quotas:
    def __init__(self, clock):
        self.clock = clock
        self.objects = {}  # by id; replaced, never changed in place
        self.lag = timedelta(0)  # how long reads take to show a write
        self.most = 10_000
        self.conflict_status = 409
        self.changes = []  # the method and id of each write through the API
        self.on_change = lambda: None
        self._versions = [(None, {})]
        self._ids = count(1)
        self._ticks = count()

    def add(self, members, ingress, egress, name="made by an operator"):
        """As an operator would have, long ago. Returns the id."""
        id = f"cq-{next(self._ids):05d}"
        rates = dict(zip(_RATES, (f"{ingress:.0f}", f"{egress:.0f}"), strict=True))
        self._store(id, {"display_name": name, "throughput": rates, "principals": [{"id": m} for m in members]})
        self._versions = [(None, self.objects)]
        return id

    def edit(self, id, **spec):
        """As someone else would, now. With no fields, deletes the object."""
        self._store(id, self.objects[id] | spec if spec else None)

    def members(self, id):
        return [principal["id"] for principal in self.objects[id]["principals"]]

    def in_force(self):
        return {
            member: Quota(*(float(spec["throughput"][rate]) for rate in _RATES))
            for id, spec in self.objects.items()
            for member in self.members(id)
        }

    def answer(self, call):
        id = call.path.removeprefix(PATH).strip("/")
        if call.method == "GET" and not id:
            return 200, self._list(call.query)
        require(not call.query, "Unexpected query parameters")
        if call.method == "POST" and not id:
            return 202, self._write("POST", f"cq-{next(self._ids):05d}", self._created(call.body))
        require(id in self.objects, "resource not found", 404)
        if call.method == "DELETE":
            return 204, self._write("DELETE", id, None)
        require(call.method == "PATCH", "Method not allowed", 405)
        return 200, self._write("PATCH", id, self.objects[id] | self._checked(call.body, id, "environment"))

    def _list(self, query):
        require({"spec.cluster", "environment"} <= set(query), "spec.cluster and environment are required")
        require((query["spec.cluster"], query["environment"]) == (CLUSTER, ENVIRONMENT), "Forbidden Access", 403)
        size, first = int(query.get("page_size", 10)), int(query.get("page_token", "after=0").removeprefix("after="))
        require(1 <= size <= 100, "page_size is at most 100")
        shown = self.clock.now() - self.lag
        objects = list(next(then for at, then in reversed(self._versions) if at is None or at <= shown).items())
        more = f"{_HOST}{PATH}?page_token=after%3D{first + size}" if first + size < len(objects) else None
        data = [_render(id, spec) for id, spec in objects[first : first + size]]
        return {"api_version": "kafka-quotas/v1", "kind": "ClientQuotaList", "metadata": {"next": more}, "data": data}

    def _created(self, body):
        spec = self._checked(body, None, "cluster", "environment")
        require({"display_name", "throughput", "principals", "cluster", "environment"} <= set(spec), "Missing field")
        require((spec["cluster"], spec["environment"]) == ({"id": CLUSTER}, {"id": ENVIRONMENT}), "Forbidden", 403)
        require(len(self.objects) < self.most, "The cluster has as many quotas as it may", 422)
        return spec

    def _checked(self, body, id, *also):
        require(isinstance(body, dict) and set(body) == {"spec"}, "The body is an object with a spec")
        spec = body["spec"]
        require(set(spec) <= {"display_name", "description", "throughput", "principals", *also}, "Unknown field")
        if "throughput" in spec:
            require(set(spec["throughput"]) == set(_RATES), "Both rates are required")
            for rate in spec["throughput"].values():
                require(isinstance(rate, str) and rate.isdigit(), "A rate is an integer in a string")
                require(10**6 <= int(rate) < 2**63, "A rate is at least 1000000")
        if "principals" in spec:
            members = [principal["id"] for principal in spec["principals"]]
            require(members and len(set(members)) == len(members), "At least one principal is required, each once")
            require(members == ["<default>"] or all(m.startswith(("sa-", "pool-")) for m in members), "Bad principal")
            for other in self.objects.keys() - {id}:
                taken = set(members) & set(self.members(other))
                require(not taken, f"{', '.join(taken)} already has a quota", self.conflict_status)
        return spec

    def _write(self, method, id, spec):
        self.changes.append((method, id))
        self._store(id, spec)
        return spec and _render(id, self.objects[id])

    def _store(self, id, spec):
        updated = self.clock.now() + timedelta(microseconds=next(self._ticks))
        self.objects = self.objects | {id: spec and spec | {"updated": updated}}
        if spec is None:
            del self.objects[id]
        self._versions.append((self.clock.now(), self.objects))
        self.on_change()


def _render(id, spec):
    def reference(id):
        return {"id": id, "related": f"{_HOST}/{id}", "resource_name": f"crn://confluent.invalid/{id}"}

    return {
        "api_version": "kafka-quotas/v1",
        "kind": "ClientQuota",
        "id": id,
        "metadata": {"self": f"{_HOST}{PATH}/{id}", "updated_at": f"{spec['updated']:%Y-%m-%dT%H:%M:%S.%fZ}"},
        "spec": {
            "display_name": spec["display_name"],
            "description": spec.get("description", ""),
            "throughput": spec["throughput"],
            "principals": [reference(principal["id"]) for principal in spec["principals"]],
            "cluster": reference(CLUSTER),
            "environment": reference(ENVIRONMENT),
        },
    }
