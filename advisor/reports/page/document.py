"""Fills a template, and seals the page so that only its own style and script can run."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from advisor.domain.tenant import printable

_REPORTS = Path(__file__).parent.parent


def render_document(template: str, script: str | None = None, **values: object) -> str:
    """`template` and `script` are paths within advisor/reports."""
    templates = Environment(
        loader=FileSystemLoader(_REPORTS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    style, code = _read("page/style.css"), script and _read(script)
    allowed = f"style-src {_source(style)}; " + (f"script-src {_source(code)}; " if code else "")
    security = f"default-src 'none'; {allowed}img-src data:; base-uri 'none'; form-action 'none'"
    return templates.get_template(template).render(values, style=style, script=code, security=security)


def _read(name: str) -> str:
    return (_REPORTS / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
