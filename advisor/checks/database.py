"""What `check` says of the database: that it is sound and can be used, or can be made."""

import os
from contextlib import closing
from pathlib import Path

from advisor.domain.diagnosis import Diagnosis
from advisor.domain.errors import AdvisorError
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import CLUSTER_NAME
from advisor.store.failures import DISK_FULL, is_disk_full
from advisor.store.integrity import verify


def diagnose(policy: Policy, path: Path) -> Diagnosis:
    folder = path.absolute().parent  # SQLite keeps its log there, so the file alone is not enough
    for place in (folder, path) if path.exists() else (folder,):
        if not os.access(place, os.W_OK):
            fix = "Create it or make it writable, or name another place with --database."
            return Diagnosis("database", "failed", f"Cannot write to {place}.", fix)
    if is_disk_full(path):
        return Diagnosis("database", "failed", DISK_FULL)
    if not path.exists():
        return Diagnosis("database", "ok", f"{path} will be made by the first `run` or `import`.")
    try:
        with closing(Store.open(path)) as store:
            verify(store)
            if store.facts.get(CLUSTER_NAME) is not None:
                store.belong_to(policy.cluster.name)
            extent = store.history.extent()
    except AdvisorError as error:
        return Diagnosis("database", "failed", str(error))
    if extent is None:
        return Diagnosis("database", "ok", f"{path} holds no history yet.")
    start, end = (f"{edge.astimezone(policy.timezone):%Y-%m-%d %H:%M}" for edge in extent)
    return Diagnosis("database", "ok", f"{path} holds history from {start} to {end}.")
