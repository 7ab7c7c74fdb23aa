"""Reads a policy file, and reports each mistake with its line. A message never quotes what may be a secret."""

import json
from difflib import get_close_matches
from pathlib import Path

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from advisor.domain.errors import InputError
from advisor.domain.limits import MAX_POLICY_BYTES, MAX_POLICY_DEPTH, MAX_POLICY_VALUES
from advisor.policy.schema import Policy
from advisor.policy.values import Contradiction, Section, name_secrets, tidy_key

Place = tuple[str | int, ...]

_MOST_ERRORS = 10
_CURLY_QUOTES = tuple("\u201c\u201d\u201e\u2018\u2019")
_SYNTAX_FIXES = {
    "cannot start any token": "indent with spaces, not tabs, and quote a value that starts with @, % or `",
    "tab character": "indent with spaces, not tabs",
    "alphabetic or numeric": "quote a value that starts with * or &",
    "undefined alias": "quote a value that starts with *",
    "mapping values": "check the indentation, put a space after each key's colon, and quote a value that holds one",
    "expected key": "check the indentation",
    "expected '-'": "check the indentation",
    "expected ','": "close each bracket, and quote a value that holds one",
    "escape": "write a Windows path in single quotes",
    "hexdecimal": "write a Windows path in single quotes",
    "nesting depth": f"nothing may be nested more than {MAX_POLICY_DEPTH} deep",
    "another document": "one file describes one cluster, so remove this ---",
}


def load_policy(path: Path) -> Policy:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_POLICY_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"There is no policy at {path}. Write one with `quota-advisor init`.") from None
    except OSError as error:
        raise InputError(f"Cannot read the policy {path}: {error.strerror}.") from None
    return parse_policy(text, path)


def parse_policy(text: str | bytes, path: Path = Path("policy.yaml")) -> Policy:
    if len(text) > MAX_POLICY_BYTES:
        raise InputError(f"{path} is larger than a policy may be, {MAX_POLICY_BYTES // 10**6} MB.")
    document = _Document(path)
    try:
        text = text if isinstance(text, str) else text.decode(json.detect_encoding(text))
    except UnicodeError:
        raise InputError(f"{path} is not text in UTF-8 or UTF-16; save it as UTF-8.") from None
    given = document.read(text.replace("\N{NO-BREAK SPACE}", " "))  # as pasted from a web page or a chat
    try:
        policy = Policy.model_validate(given, context={"folder": path.absolute().parent})
    except ValidationError as error:
        mistakes = sorted(document.locate(detail) for detail in error.errors())
        raise InputError("\n".join(f"{path}, line {line}: {what}" for line, what in mistakes[:_MOST_ERRORS])) from None
    name_secrets(policy)
    return policy


class _Document:
    """YAML as plain data, with every scalar left as text, since YAML would read 06:30 as 390 and `no` as false."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Place, int] = {(): 1}
        self._values = 0

    def read(self, text: str) -> object:
        try:
            self._refuse_deep_nesting(text)
            root = yaml.compose(text, yaml.CBaseLoader)
        except yaml.MarkedYAMLError as error:
            fix = next((f"; {fix}" for words, fix in _SYNTAX_FIXES.items() if words in str(error.problem)), "")
            line = error.problem_mark.line if error.problem_mark else 0
            raise self._error(line, f"this is not YAML: {error.problem}{fix}") from None
        except (yaml.YAMLError, UnicodeError):
            raise InputError(f"{self._path} holds control characters; save it as plain text in UTF-8.") from None
        if not isinstance(root, yaml.MappingNode):
            raise self._error(0, "a policy needs at least the keys cluster and tiers")
        return self._convert(root, ())

    def locate(self, detail: ErrorDetails) -> tuple[int, str]:
        cause = detail.get("ctx", {}).get("error")
        place = (*detail["loc"], *(cause.path if isinstance(cause, Contradiction) else ()))
        known = (_tidy(place[:length]) for length in range(len(place), -1, -1))
        line = next(self._lines[prefix] for prefix in known if prefix in self._lines)
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in _shown(place, detail))
        return line, f"{name.lstrip('.') or 'policy'}: {cause or _explain(detail)}"

    def _refuse_deep_nesting(self, text: str) -> None:
        depth = 0
        for event in yaml.parse(text, yaml.CBaseLoader):  # composing recurses in C, so look first
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_POLICY_DEPTH:
                raise self._error(
                    event.start_mark.line if event.start_mark else 0, f"nested more than {MAX_POLICY_DEPTH} deep"
                )

    def _convert(self, node: yaml.Node, place: Place) -> object:
        self._values += 1
        if self._values > MAX_POLICY_VALUES or len(place) > MAX_POLICY_DEPTH:
            raise self._error(node.start_mark.line, f"aliases expand to more than {MAX_POLICY_VALUES:,} values")
        self._lines.setdefault(_tidy(place), node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            if not node.style and node.value.startswith(_CURLY_QUOTES):
                raise self._error(node.start_mark.line, 'curly quotes would be part of the value; use " instead')
            return None if not node.style and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*place, index)) for index, item in enumerate(node.value)]
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key.start_mark.line, "a key must be plain text")
            if key.value in own:
                name = key.value if _resembles_a_key(key.value) else "this key"
                raise self._error(key.start_mark.line, f"{name} is given twice")
            self._lines[_tidy((*place, key.value))] = key.start_mark.line + 1
            converted = self._convert(value, (*place, key.value))
            if key.value == "<<" and isinstance(converted, dict):
                merged |= converted
            else:
                own[key.value] = converted
        return merged | own

    def _error(self, zero_based_line: int, what: str) -> InputError:
        return InputError(f"{self._path}, line {zero_based_line + 1}: {what}")


def _tidy(place: Place) -> Place:
    return tuple(tidy_key(part) if isinstance(part, str) else part for part in place)


def _known_keys() -> set[str]:
    return {field.alias or name for kind in Section.__subclasses__() for name, field in kind.model_fields.items()}


def _resembles_a_key(text: str) -> bool:
    return ":" not in text and bool(get_close_matches(text, _known_keys(), 1, cutoff=0.8))


def _shown(place: Place, detail: ErrorDetails) -> Place:
    """YAML reads a secret as a key in `{TOKEN}` and `{env:TOKEN}`, so a key that may be one is left out."""
    if place[:2] == ("history", "headers"):
        return place[:2]
    if detail["type"] == "extra_forbidden" and not _resembles_a_key(str(place[-1])):
        return place[:-1]
    return place


def _explain(detail: ErrorDetails) -> str:
    match detail["type"]:
        case "extra_forbidden":
            keys, key = _known_keys(), str(detail["loc"][-1])
            if key in keys:
                return "this key belongs in another section; check its indentation"
            if ":" in key:
                return "unknown key; put a space after the colon"
            if detail["input"] is None and not _resembles_a_key(key):
                return "unknown key; if it is the rest of a value that holds a comma, quote the value"
            return "unknown key" + "".join(f"; did you mean {close}?" for close in get_close_matches(key, keys, 1))
        case "missing":
            return "is required"
        case "model_type" | "dict_type":
            return "should be keys with values, with a space after each colon"
        case "tuple_type":
            return "should be a list"
    return detail["msg"].removeprefix("Input ").removeprefix("String ")
