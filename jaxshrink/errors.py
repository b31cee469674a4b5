"""The exceptions that end a run with a message and no traceback."""


class JaxshrinkError(Exception):
    """jaxshrink cannot go on. The message names the cause and the next step."""

    exit_status = 4


class UsageError(JaxshrinkError):
    """The input, the interpreter or an option is at fault."""

    exit_status = 2


class Stop(BaseException):
    """Time is up, or the user interrupted. Not an `Exception`, so that no pass can swallow it."""


class Declined(Exception):
    """Says, as a clause, why a route gives no repro. Only `detail` may hold names of the user's."""

    def __init__(self, reason: str = "", detail: object = "") -> None:
        self.reason, self.detail = reason, str(detail)

    def clause(self, private: bool) -> str:
        return f"{self.reason} ({self.detail})" if self.detail and not private else self.reason
