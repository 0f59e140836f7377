"""Makes the tapes of strategies whose weights come directly from the user's file or Python function."""

from dataclasses import dataclass
from functools import partial

from prereg.engines.market import Market
from prereg.engines.running_account import RunningAccount
from prereg.engines.tape import Tape, check_weights
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import PackedFloats
from prereg.marketdata.panel import Panel
from prereg.marketdata.readers.weights import read_weights
from prereg.protocol.plan import Plan
from prereg.protocol.spec.strategies import PythonStrategy, TapeStrategy
from prereg.strategies import given_tapes, offsets, panel_tapes
from prereg.strategies.offsets import Sequences
from prereg.strategies.rounded_weights import without_rounding_excess
from prereg.strategies.user_code import rules
from prereg.strategies.user_code.loading import UserCode
from prereg.strategies.user_code.reuse import RuleJob, SavedTapes


@dataclass(frozen=True)
class UsersTapes:
    """A plan's `tape` and `python` strategies on one panel."""

    plan: Plan
    panel: Panel
    market: Market
    code: UserCode
    saved_tapes: SavedTapes | None

    def tape(self, name: str, seed: str, sequences: Sequences) -> Tape:
        """Return a strategy's checked tape for one seed."""
        protocol = self.plan.protocol
        strategy = protocol.strategies[name]
        if isinstance(strategy, TapeStrategy):
            given = read_weights(self.plan.files[strategy.file], strategy.file, protocol.data.reading)
            given = without_rounding_excess(given, protocol.execution.max_gross)
            own_rows = offsets.all_rows(sequences) if strategy.schedule else None
            tape = self._checked(name, *given_tapes.placed(name, given, protocol, self.panel, own_rows))
        else:
            assert isinstance(strategy, PythonStrategy)
            seed_number = int(seed) if strategy.seeds else None
            new_account = partial(self._running_account, name)
            job = RuleJob(name, strategy, seed_number, self.panel, list(sequences.values()), self.code, new_account)
            tape = self._checked(name, *job.weights(self.saved_tapes))
        rules.check_eligible(name, panel_tapes.by_firm(self.panel, tape), self.panel)
        return tape

    def _checked(self, name: str, rows: Rows, weights: Floats | PackedFloats) -> Tape:
        """Return the tape of weights by ticker, unless the protocol forbids them."""
        execution = self.plan.protocol.execution
        tape = panel_tapes.of_tickers(self.panel, rows, weights, execution.max_gross)
        check_weights(tape, execution, name)
        return tape

    def _running_account(self, name: str) -> RunningAccount:
        """Return an account for a rule's decisions. It refuses bad weights, before they can spoil the holdings."""

        def checked_tape(rows: Rows, weights: Floats) -> Tape:
            return panel_tapes.by_firm(self.panel, self._checked(name, rows, weights))

        protocol = self.plan.protocol
        return RunningAccount(self.market, protocol.baseline, protocol.execution.max_gross, checked_tape)
