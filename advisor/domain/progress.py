"""How long work tells whoever called it how far it is."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # what it is doing, and the fraction done


def unwatched(label: str, done: float) -> None:
    pass
