"""The sizes past which input is refused. docs/operations.md lists them for users."""

MAX_TENANTS = 20_000
MAX_NAME_LENGTH = 1_000
MAX_HISTORY_CELLS = 400_000_000  # tenants times steps, held in memory at once
MAX_FILE_BYTES = 20 * 10**9
MAX_GZIP_RATIO = 200
GZIP_ALWAYS_UNPACKS = 32 * 10**6  # bytes, whatever the ratio
MAX_REPLY_BYTES = 512 * 10**6
MAX_POLICY_BYTES = 4 * 10**6
MAX_POLICY_VALUES = 500_000  # counted after aliases are expanded
MAX_POLICY_DEPTH = 20
