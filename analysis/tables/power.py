"""The table of what a design could detect, which a rehearsal writes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from prereg.analysis.notes import Precision
from prereg.analysis.panel import Analysis
from prereg.analysis.power import CONTRAST_LEVEL, precisions
from prereg.analysis.tables.spec import table
from prereg.marketdata.bars import Floats
from prereg.protocol.power import POWER
from prereg.stats.metrics import SMALLEST_SPREAD

_RANGE = (0.025, 0.975)


@dataclass(frozen=True, kw_only=True)
class DetectableEffectRow:
    """The smallest true effect that one hypothesis, or one switch's contrast, would detect."""

    kind: str
    name: str
    metric: str
    level: float
    power: float
    standard_error: float
    smallest_detectable_effect: float
    markets: int
    standard_error_low: float
    standard_error_high: float
    effect_low: float
    effect_high: float
    power_low: float
    power_high: float
    annual_volatility: float | None
    volatility_from: str
    correlation: float | None
    correlation_from: str
    assets: int | None
    assets_from: str | None


@table(DetectableEffectRow, keys=("kind", "name", "metric"), stage="decisions", version=2, resampled=True)
def detectable_effects(analysis: Analysis) -> Iterator[DetectableEffectRow]:
    """In a rehearsal: the true effect that a hypothesis, or a contrast's 95% interval, would detect four times in five.
    It and the standard error are medians over `markets` simulated markets. Low and high span 95% of the markets, or all
    of them if they are fewer than 40. The range of power is that of the median effect, from market to market."""
    if analysis.run.attempt.kind.real_prices:
        return
    protocol = analysis.protocol
    market = analysis.notes.market
    further = defaultdict(list)
    for each in analysis.notes.further_markets:
        further[each.kind, each.name, each.metric].append(each)

    for first in precisions(analysis):
        level = CONTRAST_LEVEL
        if first.kind == "hypothesis":
            level = protocol.families[protocol.hypotheses[first.name].family].level
        standard_errors, thresholds = _defined([first, *further[first.kind, first.name, first.metric]])
        standard_error = _summary(standard_errors)
        # An estimate that is normal lies beyond its threshold with the wanted power, when the true effect is this.
        effect = _summary(thresholds + scipy.special.ndtri(POWER) * standard_errors)
        power = _summary(scipy.special.ndtr((effect.median - thresholds) / standard_errors))
        yield DetectableEffectRow(
            kind=first.kind,
            name=first.name,
            metric=first.metric,
            level=level,
            power=POWER,
            standard_error=standard_error.median,
            smallest_detectable_effect=effect.median,
            markets=len(standard_errors),
            standard_error_low=standard_error.low,
            standard_error_high=standard_error.high,
            effect_low=effect.low,
            effect_high=effect.high,
            power_low=power.low,
            power_high=power.high,
            annual_volatility=market.annual_volatility if market else None,
            volatility_from=market.volatility_from if market else "",
            correlation=market.correlation if market else None,
            correlation_from=market.correlation_from if market else "",
            assets=market.assets if market else None,
            assets_from=market.assets_from if market else None,
        )


def _defined(by_market: Sequence[Precision]) -> tuple[Floats, Floats]:
    """Return the standard errors and thresholds of the markets in which the statistic varies."""
    varying = [each for each in by_market if (each.standard_error or 0) > SMALLEST_SPREAD]
    standard_errors = np.array([each.standard_error for each in varying], dtype=np.float64)
    thresholds = np.array([each.threshold for each in varying], dtype=np.float64)
    return standard_errors, thresholds


class _Summary(NamedTuple):
    median: float
    low: float
    high: float


def _summary(values: Floats) -> _Summary:
    """Return the median and the range over markets. One market has no range."""
    if len(values) < 2:
        return _Summary(values[0] if len(values) else math.nan, math.nan, math.nan)
    # With Weibull's positions, one more market of the same kind falls below the p-quantile with probability p.
    low, high = np.quantile(values, _RANGE, method="weibull")
    return _Summary(float(np.median(values)), low, high)


TABLES = (detectable_effects,)
