"""Adds what files held to the database: all of it or none."""

from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path

from advisor.domain.clock import DAY
from advisor.domain.errors import InputError
from advisor.domain.history import STEP, History
from advisor.store.database import Store


def store_histories(histories: Sequence[History], database: Path, now: datetime) -> None:
    """Each keeps its own step, so that days never pass for minutes. They come finest first, and the finest wins."""
    # A daemon waits while the transaction lasts, so this work comes before it.
    ready = [history.resampled(STEP) if history.step < STEP else history for history in reversed(histories)]
    is_new = not database.exists()
    try:
        with closing(Store.open(database, create=True)) as store, store.transaction():
            _refuse_future(store, max(history.time(history.steps - 1) for history in ready), now)
            for history in ready:
                store.history.write(history)
    except BaseException:
        is_in_use = Path(f"{database}-wal").exists()  # SQLite removes its log with the last connection
        if is_new and database.exists() and not is_in_use:
            database.unlink()
        raise


def _refuse_future(store: Store, last: datetime, now: datetime) -> None:
    """History is aged from its newest step, so a wrong date would have the true history deleted as old."""
    stored = store.history.extent()
    if stored and stored[1] <= now + DAY < last:
        raise InputError(
            f"The files reach {last:%Y-%m-%d}, which is in the future, and would push out the history in {store.path}. "
            "Check their dates and --date-order."
        )
