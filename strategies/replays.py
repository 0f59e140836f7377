"""Makes a strategy's first decisions again, to find code that does not repeat and dependence on the level of prices.

An adjusted price reflects the splits and dividends that came after it, so its level holds some of the future, while
its ratios to the same asset's other prices do not. The first replay multiplies each symbol's adjusted prices by a
power of two, which leaves every such ratio the same to the last bit. Only if the decisions then differ does a second
replay, on the true prices, tell which of the two causes it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from prereg.engines.tape import Tape
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Packed
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import NotRepeatableError, StrategyError
from prereg.protocol.spec.document import expressions_of
from prereg.protocol.spec.fields import SCALED_FIELDS
from prereg.protocol.spec.strategies import LearnedStrategy, PythonStrategy, TapeStrategy, label_of
from prereg.strategies.backtest import Backtest
from prereg.strategies.eligibility import screened
from prereg.strategies.features.units import Units
from prereg.strategies.learning.fitting import fit_each
from prereg.strategies.user_code.findings import FindingsLog
from prereg.strategies.user_code.loading import SEED_IT

_FEWEST_DECISIONS = 24
_SHARE_OF_DECISIONS = 0.02
_ROWS_OF_INPUTS = 63
_EXPONENTS = np.array([*range(10, 0, -1), *range(-1, -11, -1)])
_ROUNDING_OF_WEIGHTS = 1e-12
_TOLERATED_TURNOVER = 1e-3
"""Logarithms of rescaled prices round differently, and an optimiser can magnify that to its own tolerance."""
_TOLERATED_SHARE_OF_VALUES = 0.01
"""The same rounding can break a tie between ranks."""


@dataclass(frozen=True)
class Replays:
    """Replays the strategies of one backtest. `unscreened` is its panel before the `eligible` expression."""

    backtest: Backtest
    panel_name: str
    unscreened: Panel
    _latest_rescaled: dict[tuple[int, int], "_Rescaled"] = field(default_factory=dict, compare=False)
    """At most one, by its first decision and its last row. Strategies that come one after another tend to share it."""

    def depends_on_price_level(self, name: str, tape: Tape) -> bool:
        """Return whether rescaling changes a strategy's first decisions, or for a model the values that it is given.

        Args:
            name: The strategy.
            tape: What it decided with its first seed.

        Raises:
            NotRepeatableError: A rule decides differently on the same prices.
        """
        strategy = self.backtest.protocol.strategies[name]
        if isinstance(strategy, TapeStrategy) or not len(tape.dates):
            return False
        if isinstance(strategy, LearnedStrategy):
            return self.expressions_depend_on_price_level(expressions_of(strategy))
        scorer = self.backtest.scorer(name)
        if scorer and self._are_scale_free(expressions_of(scorer)):
            return False
        rows = self._decision_rows(name)
        # The first change may be another offset's, and later than all of these.
        rows = rows[rows >= min(self.backtest.panel.rows_of(_first_change(tape))[0], rows[-1])]
        count = max(_FEWEST_DECISIONS, round(_SHARE_OF_DECISIONS * len(rows)))
        cut = self._cut_after(name, rows, count)
        if scorer and self._are_unchanged(expressions_of(scorer), int(rows[0]), cut):
            return False
        true_prices = self._shortened(name, cut)
        other_prices = _rescaled(true_prices, int(rows[0]))

        dates = self.backtest.panel.dates[rows[:count]]
        original = _weights_on(tape, dates)
        rescaled = self._weights(name, other_prices, dates)
        if _are_equal(rescaled, original):
            return False
        again = self._weights(name, true_prices, dates)
        if isinstance(strategy, PythonStrategy):
            _check_repeated(name, strategy, dates, original, again)
        if again is None or rescaled is None:
            return again is not rescaled
        return bool(_distances(rescaled, again).sum(axis=1).max(initial=0) > _TOLERATED_TURNOVER)

    def check_rule_repeats(self, name: str, count: int) -> None:
        """Make a rule's first `count` decisions twice. Raises `NotRepeatableError` if they differ."""
        strategy = self.backtest.protocol.strategies[name]
        assert isinstance(strategy, PythonStrategy)
        rows = self._decision_rows(name)
        panel = self._shortened(name, self._cut_after(name, rows, count))
        dates = panel.dates[rows[:count]]
        first = self._weights(name, panel, dates)
        if first is not None:
            _check_repeated(name, strategy, dates, first, self._weights(name, panel, dates))

    def _are_scale_free(self, texts: Sequence[str]) -> bool:
        """Whether their units prove that rescaling changes neither the members nor these expressions."""
        protocol = self.backtest.protocol
        eligible = protocol.panels[self.panel_name].eligible
        units = Units(protocol.features)
        return all(map(units.is_scale_free, texts)) and (eligible is None or units.is_scale_free(eligible))

    def _are_unchanged(self, texts: Sequence[str], first_row: int, cut: int) -> bool:
        """Whether rescaling leaves the members and these expressions the same to the last bit, up to the row `cut`.

        Decisions that follow from them are then the same too, and need no replay.
        """
        try:
            if (first_row, cut) not in self._latest_rescaled:
                self._latest_rescaled.clear()
                rescaled = self._backtest_on(_rescaled(self.unscreened.until(cut), first_row))
                self._latest_rescaled[first_row, cut] = _Rescaled(rescaled, self.backtest)
            return all(map(self._latest_rescaled[first_row, cut].is_unchanged, texts))
        except StrategyError:
            return False

    def _decision_rows(self, name: str) -> Rows:
        """Return the rows of the baseline's decisions."""
        return next(iter(self.backtest.sequences_of(name).values()))

    def _shortened(self, name: str, last_row: int) -> Panel:
        """Return the panel up to a row, for a strategy to decide on again."""
        panel = self.unscreened.until(last_row)
        if isinstance(self.backtest.protocol.strategies[name], PythonStrategy):
            # Its holdings turn on which assets were delisted, and which only paused.
            return replace(panel, settled_delistings=self.unscreened.delisting_rows)
        return panel

    def _cut_after(self, name: str, rows: Rows, count: int) -> int:
        """Return a row at which the panel can end, and still give the first `count` of these decisions unchanged."""
        last_row = len(self.unscreened.dates) - 1
        if count >= len(rows):
            return last_row
        # An event is traded only if the panel has room for its label.
        label = label_of(self.backtest.protocol.strategies[name])
        return min(int(rows[count]) + (label.sessions + 1 if label else 0), last_row)

    def _backtest_on(self, unscreened: Panel) -> Backtest:
        """Return a backtest on other prices, which scores no predictions, prints nothing and adds no findings."""
        protocol = self.backtest.protocol.model_copy(update={"scoring": None})
        code = replace(self.backtest.code, silent=True, findings=FindingsLog())
        panel = screened(protocol, self.panel_name, unscreened, code)
        plan = replace(self.backtest.plan, protocol=protocol)
        return Backtest(plan, panel, code, self.backtest.saved_tapes, may_start_empty=True)

    def _weights(self, name: str, unscreened: Panel, dates: Dates) -> Floats | None:
        """Return what a strategy decides on these dates with its first seed, or None if it fails on these prices."""
        backtest = self._backtest_on(unscreened)
        try:
            decided = next(backtest.decide(name, fit_each, variants=[backtest.protocol.baseline]))
        except StrategyError:
            return None
        return _weights_on(decided.tape, dates)

    def expressions_depend_on_price_level(self, texts: Sequence[str]) -> bool:
        """Whether rescaling changes the members, or any of some expressions, on the first evaluated rows.

        An expression whose units prove that it cannot change is not computed again.
        """
        if self._are_scale_free(texts):
            return False
        units = Units(self.backtest.protocol.features)
        in_doubt = [text for text in texts if not units.is_scale_free(text)]
        panel = self.backtest.panel
        first = panel.first_evaluated
        rows = slice(first, min(first + _ROWS_OF_INPUTS, len(panel.dates)))
        try:
            rescaled = self._backtest_on(_rescaled(self.unscreened.until(rows.stop - 1), first))
            if (rescaled.panel.members.rows(rows).cells != panel.members.rows(rows).cells).any():
                return True
            for text in in_doubt:
                values = rescaled.evaluator.packed(text, first).cells
                if _values_differ(values, self.backtest.evaluator.packed(text, first).cells[: len(values)]):
                    return True
        except StrategyError:
            return True
        return False


class _Rescaled:
    """Compares a backtest on rescaled prices, which end early, with the true one. Each expression is compared once."""

    def __init__(self, rescaled: Backtest, true: Backtest) -> None:
        self._rescaled = rescaled
        self._true = true
        eligible = rescaled.panel.eligible.cells
        self._has_same_members = np.array_equal(eligible, true.panel.eligible.cells[: len(eligible)])
        self._compared: dict[str, bool] = {}

    def is_unchanged(self, text: str) -> bool:
        if self._has_same_members and text not in self._compared:
            values = self._rescaled.evaluator.packed(text).cells
            true_values = self._true.evaluator.packed(text).cells[: len(values)]
            self._compared[text] = np.array_equal(values, true_values, equal_nan=True)
        return self._has_same_members and self._compared[text]


def _rescaled(panel: Panel, row: int) -> Panel:
    """Return the panel with each symbol's adjusted prices times its own power of two. Nothing else changes.

    The cheaper a symbol is on this row, the more it gains, so that even two or three assets change places.
    """
    closes = panel.close.rows(slice(row, row + 1)).dense()[0]
    priced = np.flatnonzero(~np.isnan(closes))
    dearest_first = priced[np.argsort(-closes[priced], kind="stable")]
    # One more for the column that stands for all the symbols that are not listed.
    exponents = np.resize(_EXPONENTS, len(closes) + 1)
    exponents[dearest_first] = _EXPONENTS[np.linspace(len(_EXPONENTS) - 1, 0, len(priced)).round().astype(np.intp)]
    factors = 2.0**exponents
    fields = dict(panel.fields)
    for name in fields.keys() & {"close", *SCALED_FIELDS}:
        blocks = (matrix * factors[block.columns] for block, matrix in fields[name].blocks())
        fields[name] = Packed.of_blocks(panel.layout, blocks)
    return replace(panel, fields=fields)


def _first_change(tape: Tape) -> Dates:
    """Return the date of the first decision that differs from the tape's first, or else that of the first.

    A warm-up, in cash or in equal weights, shows nothing.
    """
    # One more for the column that stands for all the symbols that are not listed.
    first = np.append(tape.packed.rows(slice(1)).dense()[0], 0)
    for block, weights in tape.packed.blocks():
        changed = np.flatnonzero((weights != first[block.columns]).any(axis=1))
        if len(changed):
            return tape.dates[[block.start + changed[0]]]
    return tape.dates[:1]


def _weights_on(tape: Tape, dates: Dates) -> Floats:
    """Return the weights by date and symbol. They are NaN on a date with no trade."""
    weights = np.full((len(dates), len(tape.symbols)), np.nan)
    weights[np.isin(dates, tape.dates)] = tape.only(np.isin(tape.dates, dates)).packed.dense()
    return weights


def _distances(first: Floats, second: Floats) -> Floats:
    """Return how far apart each pair of weights is. A trade is infinitely far from no trade."""
    return np.where(np.isnan(first) == np.isnan(second), np.nan_to_num(np.abs(first - second)), np.inf)


def _are_equal(replayed: Floats | None, original: Floats) -> bool:
    if replayed is None or replayed.shape != original.shape:
        return False
    return bool((_distances(replayed, original) <= _ROUNDING_OF_WEIGHTS).all())


def _check_repeated(name: str, rule: PythonStrategy, dates: Dates, first: Floats, second: Floats | None) -> None:
    if _are_equal(second, first):
        return
    what = "failed when its first decisions were made again"
    if second is not None:
        differs = (_distances(second, first) > _ROUNDING_OF_WEIGHTS).any(axis=1)
        what = f"gave other weights for {dates[differs.argmax()]} when it was given the same history again"
    fault = f"Strategy {name} ({rule.file}) does not repeat: it {what}."
    raise NotRepeatableError(fault, SEED_IT, record=fault)


def _values_differ(rescaled: Floats, original: Floats) -> bool:
    sizes = np.abs(original[~np.isnan(original)])
    if not len(sizes):
        return not np.isnan(rescaled).all()
    same = np.isclose(rescaled, original, rtol=1e-6, atol=1e-9 * sizes.mean(), equal_nan=True)
    return bool((~same).sum() > _TOLERATED_SHARE_OF_VALUES * len(sizes))
