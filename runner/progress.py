"""How a caller follows a command while it runs."""


class Watcher:
    """Silent. The command line overrides both methods, and so may a notebook."""

    def note(self, text: str) -> None:
        """Something happened that the user should know."""

    def progress(self, task: str, done: int, total: int) -> None:
        """Part of a long task is done."""
