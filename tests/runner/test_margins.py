"""A negligible verdict, and studentised intervals, from the protocol to every place that shows them."""

import numpy as np
import pytest

from prereg.runner import audit, export
from prereg.runner.cli.verdicts import say_verdicts

from support import make_study, saved, walks
from support.forgery import audited, said, with_result
from support.inference import claim, expression, free_protocol

PROTOCOL = free_protocol(
    strategies={"long": expression("1 / 3"), "rare": expression("(change(close, 20) > 1) / 3")},
    execution__cost_bps=10,
    switches=["zero_cost"],
    schedule={"kind": "daily"},
    uncertainty__intervals="studentised",
    families={"f": {"level": 0.05, "method": "max_t"}},
    hypotheses={"useless": claim("long", "buy_and_hold") | {"margin": 0.2}, "seldom": claim("rare", "cash")},
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """`rare` holds one asset, for the few sessions after it doubles."""
    folder = tmp_path_factory.mktemp("margins")
    prices = walks()
    start = prices.index.searchsorted("2018-01-02")
    rise = np.clip(np.arange(len(prices)) - start, 0, 18) * 0.045
    prices["AAA"] *= np.exp(rise)
    return make_study(folder / "study", PROTOCOL).run(data=saved(prices, folder / "prices.csv"), jobs=1)


def test_the_table_gives_the_verdict_with_its_margin_and_the_bounds_with_their_coverage(results):
    table = results.tables["hypotheses"].set_index("hypothesis")
    assert table.loc["useless", ["verdict", "margin", "coverage"]].tolist() == ["negligible", 0.2, 0.9]
    assert table.loc["useless", "adjusted_p_margin"] <= 0.05
    assert table.loc["seldom", "note"].startswith("not tested: the result rests on so few blocks")
    assert table.loc["seldom", ["lower", "coverage", "margin", "adjusted_p_margin"]].isna().all()


def test_an_interval_that_the_draws_cannot_bound_is_blank(results):
    table = results.tables["baseline_intervals"].set_index("strategy")
    assert table.loc["rare", ["return_ci_95_lower", "return_ci_95_upper"]].isna().all()
    lower, estimate, upper = table.loc["long", ["sharpe_ci_95_lower", "cash_excess_sharpe", "sharpe_ci_95_upper"]]
    assert lower < estimate < upper


def test_the_report_the_terminal_and_the_exports_show_the_margin(results, tmp_path, capsys):
    page = next(results.path.rglob("report.html")).read_text()
    assert "1 negligible, 1 inconclusive" in page
    assert "with a margin of 20%" in page

    say_verdicts(list(results.bundle.sheets["hypotheses"].records()))
    assert "useless: the effect falls short of its margin, 20%" in capsys.readouterr().out

    export(tmp_path / "paper", bundle=results.path, format="latex")
    values = "".join(path.read_text() for path in (tmp_path / "paper").rglob("*.tex"))
    assert "negligible (margin 0.2, its margin's adjusted p" in values

    export(tmp_path / "plan.md", study=results.path.parents[1])
    assert "fall short of 20% is negligible" in (tmp_path / "plan.md").read_text()


def test_an_audit_recomputes_the_margins_p_value(results, tmp_path):
    assert audit(results.path).headline == "internally consistent"
    export(tmp_path / "publishable.zip", bundle=results.path)
    assert audit(tmp_path / "publishable.zip").faults == []

    forged = with_result(
        results.bundle, "main", lambda result: result["findings"]["useless"].update(max_t_p_margin=0.5)
    )
    assert "column max_t_p_margin" in said(audited(forged))
