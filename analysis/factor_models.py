"""Applies a protocol's factor models to a panel's series."""

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import Series
from prereg.marketdata.bars import Floats
from prereg.protocol.errors import DataError
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.factors import FactorModel
from prereg.stats.regressions import Regression, is_identified, regress


def factors_of(model: FactorModel, series: Series) -> Floats:
    """Return a model's factors, shaped (sessions, factors)."""
    return np.column_stack([series.factors[factor] for factor in model.factors])


def check_factor_models(protocol: Protocol, series: Series) -> None:
    """Raise `DataError` for a model that cannot be estimated on these sessions and factors."""
    sessions = len(series.dates)
    for name, model in protocol.factor_models.items():
        needed = model.fewest_sessions
        if sessions < needed:
            fault = f"factor_models.{name}: its factors and lags need {needed} sessions, and {sessions} are evaluated."
            raise DataError(fault, "Lengthen the window, or use fewer of them.", record=fault)
        if not is_identified(factors_of(model, series)):
            fault = f"factor_models.{name}: one of its factors is a combination of the others."
            raise DataError(fault, "Leave that one out, or check that no series is there twice.", record=fault)


def regress_on(model: FactorModel, excess_returns: Floats, series: Series) -> Regression:
    """Regress each session's excess return on a model's factors."""
    return regress(excess_returns, factors_of(model, series), model.newey_west_lags)


def excess_returns_of(analysis: Analysis, strategy: str, variant: str) -> Floats:
    """Return a strategy's return less cash in each session, averaged over its seeds. It is NaN if one was ruined.

    An account earns interest on the proceeds of its shorts. So for a long-short strategy this is the spread itself.
    """
    series = analysis.series
    if analysis.is_ruined(strategy, variant):
        return np.full(len(series.dates), np.nan)
    return analysis.mean_net_returns(strategy, variant) - series.cash_returns
