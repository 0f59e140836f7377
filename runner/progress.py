"""How a running command reports notes and progress to its caller."""


class Watcher:
    """Receives a command's notes and progress, and ignores them. Subclass it to show them, as the command line does."""

    def note(self, text: str) -> None:
        """Called with a sentence for the user, such as that a price looks suspect or a strategy was excluded."""

    def progress(self, task: str, done: int, total: int) -> None:
        """Called as a long task advances: `done` of its `total` steps are finished. `task` is a label to show."""
