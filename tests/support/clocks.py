"""A clock that a test sets, for a study and its timestamp authority, and a secret for a live study."""

from datetime import UTC, datetime

SECRET = "3f9c1b7e5a2d48c6b0e7f1a9d4c2865e"


class SetClock:
    """Tells the time that it was last set to, in UTC, such as "2020-01-31 22:00"."""

    def __init__(self, time):
        self.set(time)

    def set(self, time):
        self.now = datetime.fromisoformat(str(time)).replace(tzinfo=UTC)

    def __call__(self):
        return self.now
