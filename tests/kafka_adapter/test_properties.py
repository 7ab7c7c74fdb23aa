from base64 import b64encode, encodebytes

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.clusters.kafka.properties import parse_jaas, parse_properties, pem_blocks

awkward_text = st.text(st.sampled_from("ab u=:#!\\\t\n\r\f\"';é😀") | st.characters(codec="utf-8"), max_size=12)


def escaped(text):
    """As the pieces that java.util.Properties.store writes, between which a line may be broken."""
    named = {"\t": "\\t", "\n": "\\n", "\r": "\\r", "\f": "\\f"} | {sign: f"\\{sign}" for sign in " =:#!\\"}
    units = text.encode("utf-16-be").hex(" ", 2).split()
    return [named.get(c := chr(int(unit, 16)), c if "!" <= c <= "~" else f"\\u{unit}") for unit in units]


@given(st.dictionaries(awkward_text.filter(bool), awkward_text, max_size=4), st.data())
def test_reads_back_whatever_java_would_write(settings, data):
    newline = data.draw(st.sampled_from(["\n", "\r\n", "\r"]))
    lines = []
    for key, value in settings.items():
        separator = data.draw(st.sampled_from(["=", " = ", ":", " ", "\t: "]))
        pieces = [*escaped(key), separator, *escaped(value)]
        pieces.insert(data.draw(st.integers(len(escaped(key)) + 1, len(pieces))), f"\\{newline}    ")
        lines += ["  # a comment does not continue \\", "", "  " + "".join(pieces)]
    assert parse_properties(newline.join(lines)) == settings


@given(awkward_text | st.text())
def test_any_text_gives_settings_that_can_be_printed(text):
    for key, value in parse_properties(text).items():
        assert (key + value).encode().decode() == key + value


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("a=1\na=2", {"a": "2"}),
        ("alone", {"alone": ""}),
        ("a==b:c", {"a": "=b:c"}),
        ("a=C:\\\\certs\\\\\nb=2", {"a": "C:\\certs\\", "b": "2"}),
        ("a=1\\\n#2", {"a": "1#2"}),
        ("! a=1\nb=ends \\", {"b": "ends "}),
    ],
)
def test_the_corners_of_the_format(text, settings):
    assert parse_properties(text) == settings


@given(awkward_text, awkward_text, st.sampled_from("\"'"))
def test_jaas_gives_any_name_and_password_back(user, password, quote):
    def quoted(text):
        return quote + text.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote

    text = f"org.apache.Module required username = {quoted(user)}\n password={quoted(password)} debug=true;"
    assert parse_jaas(text) == {"username": user, "password": password, "debug": "true"}


@given(st.binary(min_size=1, max_size=200))
def test_pem_is_the_same_on_one_line_or_many(content):
    one_line = f"-----BEGIN CERTIFICATE----- {b64encode(content).decode()} -----END CERTIFICATE-----"
    many = f"Alias: ca\r\n-----BEGIN CERTIFICATE-----\r\n{encodebytes(content).decode()}-----END CERTIFICATE-----"
    first, *body, last = pem_blocks(one_line, "CERTIFICATE").splitlines()
    assert (first, last) == ("-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----")
    assert "".join(body) == b64encode(content).decode()
    assert max(map(len, body)) <= 64
    assert pem_blocks(many, "CERTIFICATE") == pem_blocks(one_line, "CERTIFICATE")
    assert pem_blocks(many, "PRIVATE KEY") == ""
