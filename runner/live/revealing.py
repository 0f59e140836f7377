"""Opens a live study's commitments for a run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from prereg.artifacts.live_record import before_run, has_live_record, live_record
from prereg.protocol.errors import UsageError
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Commitment, Start
from prereg.protocol.ledger.openings import Opening
from prereg.protocol.ledger.sealing import SECRET_VARIABLE, Vault
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.spec.strategies import LiveStrategy
from prereg.runner.options import RunOptions


class Revealer:
    """Gives plans their commitments. The secret is needed only once there is one to open."""

    def __init__(self, ledger: Ledger, versions: Sequence[FrozenVersion], options: RunOptions) -> None:
        self._ledger = ledger
        self._versions = versions
        self._options = options

    def plan_on(self, panel: str, plan: Plan, start: Start) -> Plan:
        """Return a run's plan with one panel's commitments. Those after its window stay sealed."""
        ledger = before_run(self._ledger, start.run)
        if not has_live_record(plan, start, ledger, self._versions):
            return plan
        return replace(plan, live=live_record(ledger, self._versions, panel, partial(self._open, plan)))

    def _open(self, plan: Plan, commitment: Commitment) -> Opening | None:
        if commitment.session > plan.protocol.data.end:
            return None
        if not self._options.lost_secret:
            return self._vault.open(commitment)
        if isinstance(plan.protocol.strategies.get(commitment.strategy), LiveStrategy):
            raise UsageError(
                f"The live strategy {commitment.strategy} has no weights but its commitments, which need the secret.",
                f"Find it, and set {SECRET_VARIABLE}. Otherwise remove that strategy, and `prereg amend`.",
            )
        return None

    @cached_property
    def _vault(self) -> Vault:
        try:
            return Vault(self._ledger, self._options.secret)
        except UsageError as error:
            remedy = f"{error.remedy} If it is lost for good, --lost-secret runs frozen rules without it."
            raise UsageError(error.message, remedy) from None
