"""What a run tells while it goes on."""


class Progress:
    """Shows nothing. The command line has subclasses that do. Called from several threads."""

    def say(self, line: str) -> None:
        """A line that stays."""

    def update(self, activity: str, size: str, checks: int) -> None:
        """The state now: the pass, what is left, and the checks so far."""
