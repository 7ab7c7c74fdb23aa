"""Checks the stand-in's requests and replies against Confluent's OpenAPI documents, where a folder holds them."""

import json
import os
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator

FOLDER = Path(os.environ.get("CONFLUENT_OPENAPI") or Path(__file__).parents[3] / "shared/facts/confluent-data")
DOCUMENTS = ("kafka-quotas-v1.openapi.json", "metrics-v2.openapi.json")
_SAMPLE = 3  # items of a long list; validating a backfill would take minutes


class Contract:
    def __init__(self):
        self._documents = [_as_json_schema(json.loads((FOLDER / name).read_text())) for name in DOCUMENTS]

    @staticmethod
    @cache
    def find():
        return Contract() if all((FOLDER / name).exists() for name in DOCUMENTS) else None

    def check(self, call, status, reply):
        """What is wrong with a request that succeeded, and with its reply."""
        for document in self._documents:
            for template, operations in document["paths"].items():
                if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), call.path):
                    found = _breaches(document, operations[call.method.lower()], call, status, reply)
                    return [f"{call.method} {call.path}: {breach}" for breach in found]
        return []


def _breaches(document, operation, call, status, reply):
    parameters = {p["name"]: p for p in operation.get("parameters", ()) if p["in"] == "query"}
    yield from (f"unknown parameter {name}" for name in call.query.keys() - parameters.keys())
    yield from (f"{name} is missing" for name, p in parameters.items() if p["required"] and name not in call.query)
    if "requestBody" in operation:
        # The document requires an environment in an update, but Confluent's own clients send none.
        body = {"spec": call.body["spec"] | {"environment": {}}} if call.method == "PATCH" else call.body
        errors = _errors(document, _schema(operation["requestBody"]), body)
        read_only = ("'related' is a required property", "'resource_name' is a required property")
        yield from (error for error in errors if error not in read_only)
    if str(status) not in operation["responses"]:
        yield f"undocumented status {status}"
    elif reply is not None:
        schema = _schema(operation["responses"][str(status)])
        if call.path.endswith("/query"):  # an empty reply matches both branches of the document's oneOf
            schema = {"$ref": f"#/components/schemas/{call.body.get('format', 'FLAT').capitalize()}QueryResponse"}
        yield from _errors(document, schema, _sampled(reply))


def _schema(part):
    return part["content"]["application/json"]["schema"]


def _errors(document, schema, value):
    validator = Draft4Validator({"allOf": [schema], "components": document["components"]})
    return [error.message for error in validator.iter_errors(value)]


def _sampled(value):
    if isinstance(value, dict):
        return {key: _sampled(item) for key, item in value.items()}
    return [_sampled(item) for item in value[:_SAMPLE]] if isinstance(value, list) else value


def _as_json_schema(value):
    """OpenAPI 3.0 says `nullable` where JSON Schema lists the type null."""
    if isinstance(value, list):
        return [_as_json_schema(item) for item in value]
    if not isinstance(value, dict):
        return value
    converted = {key: _as_json_schema(item) for key, item in value.items()}
    return converted | {"type": [value["type"], "null"]} if value.get("nullable") and "type" in value else converted
