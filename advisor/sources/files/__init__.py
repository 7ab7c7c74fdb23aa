"""History from the files that people already have. docs/history-files.md lists the forms.

Each file becomes sheets of readings (`delimited` and `table`, or `replies`); `grid` then lays them out as one history.
"""

from advisor.sources.files.opening import read_files

__all__ = ["read_files"]
