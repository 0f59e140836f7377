"""A monthly study of generated stocks with factor models, a Fama-MacBeth regression and windows."""

import numpy as np
import statsmodels.api as sm

from support.sorting import DELISTING_RETURN, monthly_protocol, sort

REGRESSORS = ["firms.score", "log(firms.size)"]
REGRESSION = {"regressors": REGRESSORS, "newey_west_lags": 1, "minimum_names": 10}
WINDOWS = {"early": {"start": "2001-01-01", "end": "2002-12-31"}, "late": {"start": "2003-01-01", "end": "2004-12-31"}}
MODELS = {"two": {"factors": ["VAL", "MKT"], "newey_west_lags": 1}}
STRATEGIES = {"scores": sort(), "momentum": sort("change(close, 3)")}
KEYS = {
    "factor_models": MODELS,
    "fama_macbeth": {"fm": REGRESSION},
    "windows": WINDOWS,
    "uncertainty__block_sessions": 2,
}


def claim(metric, test="newey_west", **keys):
    """A hypothesis of the family `all`: about `scores`, or for a slope about the first regressor."""
    about = {"alpha": {"model": "two"}, "slope": {"subject": "fm", "term": REGRESSORS[0]}}.get(metric, {})
    common = {"family": "all", "panel": "main", "subject": "scores", "against": 0, "side": "two_sided"}
    return {**common, "metric": metric, "test": test, **about, **keys}


def with_claims(claims, method="holm", **changes):
    """The changes to `monthly_protocol` that register these hypotheses."""
    return {**KEYS, "families": {"all": {"level": 0.25, "method": method}}, "hypotheses": claims, **changes}


def protocol_with(claim, **changes):
    """The protocol of twelve stocks, with one hypothesis called `h`."""
    return monthly_protocol([f"S{number}" for number in range(12)], STRATEGIES, **with_claims({"h": claim}, **changes))


def hac(outcomes, regressors=None, lags=1):
    """Statsmodels' regression on an intercept, which comes first, and any regressors."""
    design = np.ones(len(outcomes)) if regressors is None else sm.add_constant(np.asarray(regressors))
    return sm.OLS(np.asarray(outcomes), design).fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": False})


def cross_sections(market, months_later=0):
    """By the month of the return, statsmodels' fit of it on `REGRESSORS` as they stood at the decision."""
    close = market.close
    returns = (close / close.shift() - 1).mask(close.isna() & close.shift().notna(), DELISTING_RETURN)
    returns = returns.sub(market.others["RF"].pct_change(), axis=0)
    known = [market.columns["score"], np.log(market.columns["size"])]
    known = [frame.where(close.notna()).shift(1 + months_later) for frame in known]
    fits = {}
    for month in returns.index[12 + months_later :]:
        design = sm.add_constant(np.column_stack([frame.loc[month] for frame in known]), has_constant="add")
        fits[month] = sm.OLS(returns.loc[month].to_numpy(), design, missing="drop").fit()
    return fits
