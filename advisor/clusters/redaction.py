"""Keeps secrets out of messages that name a server or quote what it said."""

import re
from collections.abc import Iterable
from html.entities import codepoint2name
from typing import Any
from urllib.parse import urlsplit

_SHORTEST = 4  # anything shorter is no secret, and would be found inside ordinary words
_TELLING = 8  # characters; so much of a secret's beginning counts as the secret
_DEEPEST = 20  # levels of JSON; no message quotes anything deeper


def shown_address(url: str) -> str:
    """Without its path, in which some gateways take a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}{'/...' if parts.path else ''}"


class Redactor:
    """Replaces each secret, and each part such as the token in `Key TOKEN`, however it is escaped or cut short."""

    def __init__(self, secrets: Iterable[str]) -> None:
        parts = {part for secret in secrets for part in (secret, *re.split(r"[\s/;,:=|\"]", secret))}
        longest_first = sorted((part for part in parts if len(part) >= _SHORTEST), key=lambda part: (-len(part), part))
        self._pattern = re.compile("|".join(map(_pattern, longest_first)) or "(?!)", re.IGNORECASE)

    def text(self, text: str) -> str:
        return self._pattern.sub("[secret]", text)

    def json(self, value: Any, depth: int = 0) -> Any:
        """Only its strings change, so it keeps its shape whatever the secrets are."""
        if depth > _DEEPEST:
            return None
        if isinstance(value, dict):
            return {key: self.json(member, depth + 1) for key, member in value.items()}
        if isinstance(value, list):
            return [self.json(item, depth + 1) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _pattern(secret: str) -> str:
    spelled = list(map(_spellings, secret))
    return "".join(spelled[:_TELLING]) + "".join(f"{character}?" for character in spelled[_TELLING:])


def _spellings(character: str) -> str:
    """A pattern for the character as itself and as JSON, a URL or HTML writes it, once or twice over."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    escapes = [
        rf"\\{{1,2}}u{code:04x}",
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace")),
        f"&(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, 'apos')});",
        *([r"\+"] if character == " " else []),
    ]
    return rf"(?:{'|'.join(escapes)}|\\{{0,3}}{re.escape(character)})"
