"""The log, as text or as one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime

from advisor.domain.tenant import printable


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        if self._as_json:
            return json.dumps(line | trace)
        return "\n".join((printable(" ".join(line.values())), *trace.values()))


def start_logging(as_json: bool = False, level: int = logging.INFO) -> None:
    """Only our own log. Libraries log their settings, passwords among them, and we report their failures ourselves."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    handler.addFilter(logging.Filter("advisor"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("advisor").setLevel(level)
