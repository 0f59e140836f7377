"""The words that the report and the README share, and the names of things in plain English."""

from collections.abc import Sequence
from datetime import UTC, datetime

from prereg.artifacts.report.scales import Unit
from prereg.protocol.run_kinds import Evidence

EVIDENCE: dict[Evidence, str] = {
    "registered": "The frozen plan was run as frozen, on the prices that first bound it.",
    "deviated": "The run departs from the first plan, in a way that could change its numbers.",
    "exploratory": "These settings were not registered. The run counts as a trial, and tests no hypothesis.",
    "rehearsal": "The prices are simulated. These numbers test the design, and say nothing about any market.",
}
ORIGINS = {
    "yfinance": "Yahoo Finance, through yfinance",
    "snapshot": "a local snapshot of an earlier Yahoo Finance download",
    "files": "files supplied by the author",
    "random_walk": "seeded random walks, as registered",
    "simulated": "prices simulated for a rehearsal",
}
LIMITS = (
    (
        "That the author had not looked first.",
        "No tool stops someone who studied the history before the freeze, or ran a throwaway copy of the study.",
    ),
    (
        "That this was the only plan, or the last attempt.",
        "An author can freeze many plans and reveal one, rebuild the whole folder, or run again after this bundle.",
    ),
    (
        "That the dates are true.",
        "The ledger's times come from the author's clock. A timestamp proves only that a plan existed by then.",
    ),
    (
        "That the returns follow from real prices.",
        "An audit shows at best that the bundle is internally consistent. To establish the returns, reproduce it on "
        "prices of your own.",
    ),
    (
        "That no strategy could cheat.",
        "The runner hands a strategy only the past, which stops accidents. It is no sandbox, and it cannot see "
        "hindsight in the choice of symbols, dates or parameters.",
    ),
)
_METRICS = {
    "return": "annual return",
    "sharpe": "Sharpe ratio",
    "ic": "mean IC",
    "auc": "AUC",
    "brier": "Brier score",
    "trade_return": "return per trade",
    "trade_sharpe": "Sharpe ratio of trades",
}
_PERCENTAGES = ("return", "accuracy", "win_rate", "trade_return")


def metric_name(statistic: str) -> str:
    """A metric, or its difference from a variant's."""
    metric, _, variant = statistic.partition("_minus_")
    return _METRICS.get(metric, metric.replace("_", " ")) + (f" less {variant}'s" if variant else "")


def metric_unit(statistic: str) -> Unit:
    """Whether a metric reads best as a percentage."""
    return "%" if statistic.partition("_minus_")[0] in _PERCENTAGES else "f"


def metric_form(statistic: str) -> str:
    """The format of a metric's values."""
    return ".2%" if metric_unit(statistic) == "%" else ".3f" if "sharpe" in statistic else ".4f"


def count(number: int, one: str, many: str = "") -> str:
    """Such as "no strategies", "1 strategy" or "2 strategies"."""
    return f"{f'{number:,}' if number else 'no'} {one if number == 1 else many or one + 's'}"


def some(names: Sequence[str], most: int = 6) -> str:
    """A list of names that stays short."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def moment(time: datetime) -> str:
    """A time to the second, in UTC."""
    return time.astimezone(UTC).isoformat(" ", "seconds")[:19] + " UTC"
