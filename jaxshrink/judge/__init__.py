"""Is this still the user's bug? A `Contract` says what that takes, and only the `Judge` accepts."""

from jaxshrink.judge.contract import Candidate, Contract, Control, Stay
from jaxshrink.judge.criterion import SameFailure
from jaxshrink.judge.judge import Judge
from jaxshrink.judge.trials import Trials
