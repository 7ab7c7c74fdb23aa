"""The cycle, its schedule, signals and HTTP."""
