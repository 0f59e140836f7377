"""Daniel and Moskowitz's winners less losers, from their own file of decile returns, through the command line."""

import pandas as pd
import pytest

from support import SHARED, cli, make_study, needs_shared
from support.periodic import monthly_protocol

FRENCH = SHARED / "data" / "french"
DATA = ["--data", FRENCH / "m_m_pt_tot.txt", "--data", FRENCH / "F-F_Research_Data_Factors_m.csv"]
WEIGHTS = {"spread": "-1,1", "losers": "1,0", "winners": "0,1"}
TAPES = {f"{name}.csv": f"date,1,10\n192701,{weights}\n201303,{weights}\n" for name, weights in WEIGHTS.items()}
DECILES = {
    "files": "m_m_pt_tot.txt",
    "headings": ["date", "symbol", "return", "size", "firms"],
    "price_column": "return",
    "values": "returns",
}
PROTOCOL = monthly_protocol(
    data__start="1927-01-01",
    data__evaluation_start="1927-02-01",
    data__end="2013-03-31",
    data__minimum_history_sessions=1,
    data__reading=[{"values": "percent_returns"}, DECILES],
    panels__main__symbols=["1", "10"],
    strategies={name: {"kind": "tape", "file": f"{name}.csv", "schedule": {"kind": "monthly"}} for name in WEIGHTS},
    factor_models={"capm": {"factors": ["Mkt-RF"], "newey_west_lags": 6}},
    windows={
        "depression": {"start": "1932-07-01", "end": "1932-08-31"},
        "rebound": {"start": "2009-03-01", "end": "2009-05-31"},
    },
    execution__max_gross=2,
    execution__shorts={"borrow_bps_per_year": 0},
)


@needs_shared
@pytest.mark.long
def test_the_published_figures_are_matched_audited_and_reproduced(tmp_path):
    make_study(tmp_path, PROTOCOL, TAPES)
    cli("run", *DATA, cwd=tmp_path)
    (bundle,) = (tmp_path / "runs").iterdir()

    def accounts(name):
        (path,) = bundle.glob(f"data/panels/main/**/{name}.*.baseline.csv")
        return pd.read_csv(path, index_col=0, parse_dates=True)

    def table(name, *keys):
        return pd.read_csv(bundle / f"data/tables/{name}.csv").query("variant == 'baseline'").set_index(list(keys))

    # The short sale's proceeds pay for the winners, so the whole account also earns the cash return.
    spread = accounts("spread")["asset_contribution"]
    assert len(spread) == 1034
    assert 12 * spread.mean() == pytest.approx(0.17839103, abs=5e-9)
    assert 12**0.5 * spread.std() == pytest.approx(0.300008, abs=5e-7)
    assert table("family_summary", "strategy")["cash_excess_sharpe"]["spread"] == pytest.approx(0.594621, abs=5e-7)
    capm = table("factor_regressions", "strategy", "term")["estimate"]["spread"]
    assert (round(capm["alpha"], 8), round(capm["Mkt-RF"], 6)) == (0.22220384, -0.576077)
    gains = (100 * table("family_summary_by_window", "window", "strategy")["total_return"]).round()
    assert gains["depression"][["losers", "winners"]].tolist() == [232, 32]
    assert gains["rebound"][["losers", "winners"]].tolist() == [163, 8]
    assert "internally consistent" in cli("audit", bundle).stdout
    assert "accounts: identical" in cli("reproduce", bundle, *DATA, expect=6).stdout
