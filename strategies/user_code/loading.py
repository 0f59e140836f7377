"""The user's frozen code as the runner hands it around, with the terms on which it may run."""

from dataclasses import dataclass, field
from pathlib import Path

from prereg.protocol.plan import FrozenCode
from prereg.strategies.user_code.findings import FindingsLog

SEED_IT = (
    'List "seeds" for the strategy, and draw every random number from the `seed` that the function is then given, as '
    "in `numpy.random.default_rng(seed)`. Do not read the clock."
)
"""The remedy for a rule or an estimator that does not repeat."""


@dataclass(frozen=True)
class UserCode:
    """The user's frozen files, and the terms on which they may run."""

    frozen: FrozenCode
    off_limits: tuple[Path, ...]
    """The study's folder and the price files, which the code may not read even if they lie among the libraries."""
    trusted: bool
    """False for a stranger's code, which is then never loaded."""
    silent: bool = False
    """Whether what it prints is dropped, as it is when decisions are made a second time."""
    findings: FindingsLog = field(default_factory=FindingsLog, compare=False)
    """Gains what each rule, feature and estimator opens."""


class UntrustedError(Exception):
    """A step needs the user's code, and that code is not trusted to run."""
