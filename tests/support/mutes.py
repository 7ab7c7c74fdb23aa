"""How long a broker with default settings could mute a client after a write, worked out apart from the product."""

from collections import defaultdict

from advisor.domain.clock import SECOND
from advisor.domain.quota import DIRECTIONS

WINDOW = 11  # seconds
FASTEST = 3.125e9  # bytes a second


def levels(user, client="app"):
    """Kafka's eight, strongest first, each with what the broker counts by while it applies."""
    pair, alone = (user, client), (user, None)
    return {
        f"user={user},client-id={client}": pair,
        f"user={user},client-id=<default>": pair,
        user: alone,
        f"user=<default>,client-id={client}": pair,
        "user=<default>,client-id=<default>": pair,
        "<default>": alone,
        f"client-id={client}": (None, client),
        "client-id=<default>": (None, client),
    }


def binding_entry(raw, user, key):
    return next((entry for entry in levels(user) if entry in raw and raw[entry][key] is not None), None)


class Mutes:
    """Every user is taken to send all that it may, at every moment."""

    def __init__(self, users):
        self.users = users
        self.forget()

    def forget(self):
        self.allowed_until = defaultdict(list)

    def after(self, before, after, now):
        """The longest mute, in seconds."""
        longest = 0
        for user in self.users:
            for key in DIRECTIONS:
                old, new = binding_entry(before, user, key), binding_entry(after, user, key)
                was, becomes = before[old][key] if old else FASTEST, after[new][key] if new else FASTEST
                counted_by = levels(user).get(old) or levels(user).get(new)
                self.allowed_until[counted_by, key, user].append((now, was))
                if becomes < was:
                    earlier = self.allowed_until[levels(user)[new], key, user]
                    rate = max((rate for until, rate in earlier if now - until < WINDOW * SECOND), default=0)
                    longest = max(longest, (rate / becomes - 1) * WINDOW)
        return longest
