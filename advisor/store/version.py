"""What marks a SQLite file as ours, and as readable by this release."""

APPLICATION_ID = 0x51414456  # "QADV"
FORMAT_VERSION = 2  # the number of migrations
