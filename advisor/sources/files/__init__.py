"""History from the files that people already have. docs/history-files.md lists the forms.

Each file becomes sheets of readings (`delimited` or `parquet` through `table`, or `replies`), which `grid` lays out.
"""

from advisor.sources.files.opening import read_by_step, read_files

__all__ = ["read_by_step", "read_files"]
