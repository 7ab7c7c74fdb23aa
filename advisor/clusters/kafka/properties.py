"""The three syntaxes in a client.properties: Java's properties, JAAS options, and PEM that has lost its lines."""

import re
import textwrap
from collections.abc import Iterator

_BLANK = " \t\f"
_ENTRY = re.compile(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_JAAS_OPTION = re.compile(r"""(?<![\w.])([\w.]+)\s*=\s*(?:"((?:\\.|[^\\"])*)"|'((?:\\.|[^\\'])*)'|([^\s;]+))""")
_PEM = re.compile(r"-----BEGIN ([A-Z ]+)-----([\w+/=\s]+)-----END \1-----")


def parse_properties(text: str) -> dict[str, str]:
    """As java.util.Properties reads them."""
    entries = (entry for line in _logical_lines(text) if (entry := _ENTRY.match(line)))
    return {_unescape(entry[1]): _unescape(entry[2]) for entry in entries}


def parse_jaas(text: str) -> dict[str, str]:
    """The options of a login module, such as its username and password."""
    return {key: _unescape(double or single or bare) for key, double, single, bare in _JAAS_OPTION.findall(text)}


def pem_blocks(text: str, kind: str) -> str:
    """The blocks whose label ends in `kind`, laid out as OpenSSL needs. Java also takes them on one line."""
    return "".join(
        f"-----BEGIN {label}-----\n{textwrap.fill(''.join(body.split()), 64)}\n-----END {label}-----\n"
        for label, body in _PEM.findall(text)
        if label.endswith(kind)
    )


def _logical_lines(text: str) -> Iterator[str]:
    begun = ""
    for natural in (*re.split(r"\r\n|\r|\n", text), ""):
        line = natural.lstrip(_BLANK)
        if not begun and line[:1] in ("", "#", "!"):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            begun += line[:-1]
        else:
            yield begun + line
            begun = ""


def _unescape(text: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        return chr(int(escape[1][1:], 16)) if escape[1][1:] else _CONTROLS.get(escape[1], escape[1])

    # Java writes a character beyond U+FFFF as two escapes, which the round trip joins.
    return _ESCAPE.sub(meaning, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
