"""The words that several pages or sections share: names of metrics, counts, times, and what no bundle proves."""

from datetime import UTC, datetime
from typing import NamedTuple

from prereg.artifacts.report.number_formats import Unit, format_number
from prereg.protocol.ledger.events import Retrieval
from prereg.protocol.spec.sources import ORIGIN_DESCRIPTIONS


class Limit(NamedTuple):
    """Something that no bundle proves, and why."""

    claim: str
    reason: str


LIMITS = (
    Limit(
        "That the author had not looked first.",
        "No tool stops someone who studied the history before the freeze, or ran a throwaway copy of the study.",
    ),
    Limit(
        "That this was the only plan, or the last attempt.",
        "An author can freeze many plans and reveal one, rebuild the whole folder, or run again after this bundle.",
    ),
    Limit(
        "That the dates are true.",
        "The ledger's times come from the author's clock. A timestamp proves only that a plan existed by then.",
    ),
    Limit(
        "That the returns follow from real prices.",
        "An audit shows at best that the bundle is internally consistent. If it cannot recompute the results, they are "
        "only partly checked, and it says so. To establish the returns, reproduce them on prices of your own.",
    ),
    Limit(
        "That no strategy could cheat.",
        "The runner hands a strategy only the past and records the data that its code opens, which stops accidents. "
        "It cannot stop hostile code, or see hindsight in a constant or in the choice of symbols, dates or parameters.",
    ),
)
_METRIC_NAMES = {
    "return": "annualised mean return",
    "sharpe": "Sharpe ratio",
    "alpha": "annual alpha",
    "slope": "mean slope",
    "ic": "mean IC",
    "auc": "AUC",
    "brier": "Brier score",
    "trade_return": "return per trade",
    "trade_sharpe": "Sharpe ratio of trades",
}
_PERCENTAGE_METRICS = ("return", "alpha", "volatility", "expected_shortfall", "accuracy", "win_rate", "trade_return")


def metric_name(statistic: str) -> str:
    """Name a statistic: a metric such as `sharpe`, or a difference such as `sharpe_minus_costed_comparator`."""
    metric, _, variant = statistic.partition("_minus_")
    name = _METRIC_NAMES.get(metric, metric.replace("_", " "))
    return f"{name} less {variant}'s" if variant else name


def metric_unit(statistic: str) -> Unit:
    """Return whether a statistic is shown as a percentage or as a plain number."""
    metric = statistic.partition("_minus_")[0]
    return "%" if metric in _PERCENTAGE_METRICS else "f"


def metric_format(statistic: str) -> str:
    """Return the number format of a statistic's values."""
    if metric_unit(statistic) == "%":
        return ".2%"
    if statistic == "slope":
        return ".4g"  # Its size depends on the regressor's unit.
    return ".3f" if "sharpe" in statistic else ".4f"


def in_units(value: float, metric: str, significant_digits: int = 6) -> str:
    """Return an effect as a paper gives it, such as `2%` for a return and `0.3` for a Sharpe ratio."""
    if metric_unit(metric) == "%":
        return f"{format_number(100 * value, f'.{significant_digits}g')}%"
    return format_number(value, f".{significant_digits}g")


def price_source(retrieval: Retrieval) -> str:
    """Say where a panel's prices came from, and whether that replaced the registered source."""
    description = ORIGIN_DESCRIPTIONS[retrieval.origin]
    if retrieval.stand_in:
        return f"{description}, in place of the registered source"
    return description


def count(number: int, singular: str, plural: str = "") -> str:
    """Return words such as "no panels", "1 panel" or "2 panels". Give `plural` if it is not the singular plus s."""
    if number == 1:
        return f"1 {singular}"
    plural = plural or f"{singular}s"
    if number == 0:
        return f"no {plural}"
    return f"{number:,} {plural}"


def capitalized(text: str) -> str:
    """Make the first letter a capital, and leave the others as they are."""
    return text[:1].upper() + text[1:]


def utc_time(time: datetime) -> str:
    """Format a time to the second, as in `2024-05-01 09:30:00 UTC`."""
    return time.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "seconds") + " UTC"
