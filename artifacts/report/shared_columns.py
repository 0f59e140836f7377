"""The columns that several sections list, so that a figure has one heading and one format wherever it stands."""

from prereg.artifacts.report.listings import Column, interval_column, number_column
from prereg.artifacts.report.markup import breakable
from prereg.artifacts.report.outcomes import RETURN, SHARPE

MEAN_RETURN = number_column("Annualised mean", RETURN.column, RETURN.number_format)
SHARPE_RATIO = number_column("Sharpe", SHARPE.column, SHARPE.number_format)
TOTAL_RETURN = number_column("Total return", "total_return", ",.2%")
CAGR = number_column("CAGR", "cagr", ".2%")
VOLATILITY = number_column("Volatility", "annualized_volatility", ".1%")
DRAWDOWN = number_column("Deepest drawdown", "max_drawdown", ".1%")
TURNOVER = number_column("Turnover a year", "annualized_one_way_turnover", ".1f")

OUTCOMES_WITH_INTERVALS = (
    MEAN_RETURN,
    interval_column("95% interval", *RETURN.bound_columns, RETURN.number_format),
    SHARPE_RATIO,
    interval_column("95% interval", *SHARPE.bound_columns, SHARPE.number_format),
)

SWITCH = Column("Switch", lambda row: breakable(row["switch"].removesuffix("_minus_baseline")))
EFFECTS_WITH_INTERVALS = (
    number_column(MEAN_RETURN.heading, RETURN.effect_column, "+.3%"),
    interval_column("95% interval", *RETURN.effect_bound_columns, "+.3%"),
    number_column(SHARPE_RATIO.heading, SHARPE.effect_column, "+.4f"),
    interval_column("95% interval", *SHARPE.effect_bound_columns, "+.4f"),
)
