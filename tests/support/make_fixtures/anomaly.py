"""A monthly study of the cross-section."""

from prereg.runner import export

from support import make_study, saved
from support.regressing import claim, with_claims
from support.sorting import monthly_protocol, sort, stocks

RUINOUS = {"kind": "expression", "score": "-2 * (firms.tied == 24)", "portfolio": {"kind": "weights"}}


def anomaly(folder, out):
    """A dataset, single and double sorts, alphas, slopes, claims on windows, and an account that is ruined."""
    market = stocks(n_stocks=30, exits=True)
    market.columns["tied"] = market.columns["tied"].clip(upper=23)
    # The only stock that `RUINOUS` shorts doubles while it does.
    market.columns["tied"].loc["2004-06-30", "S002"] = 24
    market.close.loc["2004-07-31":, "S002"] *= 2
    prices = saved(market.close.join(market.others).round(4), out / "prices.csv")
    (out / "datasets").mkdir()
    firms = saved(market.long().round(2), out / "datasets" / "firms.csv")
    control = {"score": "firms.size", "groups": 2, "dependent": True}
    strategies = {
        "scores": sort(groups=3, breakpoints_among="firms.exchange == 1", weight="firms.size"),
        "controlled": sort("change(close, 3)", groups=2, cohorts=2, control=control),
        "ruinous": RUINOUS,
    }
    claims = {
        "alpha": claim("alpha"),
        "slope": claim("slope"),
        "fades": claim("return", "bootstrap", window="early", against_window="late"),
    }
    switches = ["next_close", {"kind": "data_lag", "sessions": 1}]
    changes = with_claims(claims, switches=switches, panels__main__symbols="all", uncertainty__draws=199)
    changes["data__publication_rights"] = "The prices are simulated, and free to share."
    study = make_study(folder, monthly_protocol(market.close, strategies, **changes))
    study.run(data=[prices, firms], jobs=1)
    export(out / "publishable.zip", study=folder)
    return study
