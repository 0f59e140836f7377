"""Honest accounts with held-up orders pass the audit, and claiming such orders or a ruin hides nothing."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from support import make_study, saved, small_protocol, walks
from support.forgery import audited, rebuilt, said
from support.inference import expression, meta_strategy
from support.rough_studies import rough_bars, rough_protocol, squeeze_prices, squeeze_protocol

TREND = "trend", "deterministic", "baseline"
SHORT = "short", "deterministic", "baseline"


def bundle_of(folder, protocol, prices):
    return make_study(folder, protocol).run(data=saved(prices, folder / "prices.csv"), jobs=1).bundle


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize(("seed", "fill"), [(0, "next_close"), (1, "next_open"), (2, "open_to_close")])
def test_honest_accounts_on_rough_prices_pass(ragged, seed, fill, tmp_path):
    bundle = bundle_of(tmp_path, rough_protocol(ragged, fill), rough_bars(seed, ragged))
    assert len(bundle.sheets["held_up_orders"].rows) > 10
    assert audited(bundle).faults == []


def test_honest_barrier_trades_through_halts_pass(tmp_path):
    protocol = rough_protocol(ragged=False, fill="next_open")
    protocol |= {"strategies": {"meta": meta_strategy(weight=0.02)}, "schedule": {"kind": "daily"}, "switches": []}
    bars = rough_bars(0, ragged=False)
    bars["open"] = np.where(bars["open"].isna(), bars["close"], bars["open"])
    bars["high"] = bars[["open", "close"]].max(axis=1)
    bars["low"] = bars[["open", "close"]].min(axis=1)
    bundle = bundle_of(tmp_path, protocol, bars)
    assert bundle.sheets["held_up_orders"].records(strategy="meta")[0]["delayed_orders"] != "0"
    assert audited(bundle).faults == []


@pytest.fixture(scope="module")
def squeezed(tmp_path_factory):
    """Only BBB ever lacks a price, and `short` never holds it."""
    protocol = squeeze_protocol(no_signal_null=..., hypotheses__short_beats_null=...)
    return bundle_of(tmp_path_factory.mktemp("squeezed"), protocol, squeeze_prices())


def forged(bundle, key, edit):
    """The audit's faults, once `edit` has changed one account's series in place."""

    def edit_analysis(analysis):
        old = analysis.series.accounts[key]
        new = replace(old, **{name: series.copy() for name, series in old.columns.items()})
        edit(new)
        analysis.series.accounts[key] = new

    return said(audited(rebuilt(bundle, edit_analysis)))


def first_fills(accounts):
    return np.flatnonzero(accounts.traded_notional)[:2]


def more_exposure(accounts):
    accounts.risky_exposure[first_fills(accounts)[0] + 1] += 0.5


def more_exposure_behind_an_open_order(accounts):
    more_exposure(accounts)
    first, second = first_fills(accounts)
    accounts.open_orders[first:second] = 1
    accounts.open_weight[first:second] = 0.5
    accounts.unfilled_orders[second] = 1


def an_order_from_nowhere(accounts):
    first, second = first_fills(accounts)
    accounts.open_orders[first + 1 : second] = 1
    accounts.open_weight[first + 1 : second] = 0.5
    accounts.unfilled_orders[second] = 1


def a_trade_between_fills(accounts):
    accounts.traded_notional[first_fills(accounts)[0] + 1] = 1e-7


def life_after_ruin(accounts):
    accounts.net_return[-1] = accounts.cash_contribution[-1] = 0.01


def a_loss_beyond_everything(accounts):
    row = accounts.ruin_row
    accounts.net_return[row] = accounts.asset_contribution[row] = -1.5


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (more_exposure, "the exposure is not the tape's"),
        (more_exposure_behind_an_open_order, "every asset that is held or wanted could trade"),
        (an_order_from_nowhere, "orders do not add up"),
        (a_trade_between_fills, "it trades, and the tape has no decision"),
        (life_after_ruin, "a ruined account is not empty"),
        (a_loss_beyond_everything, "a ruin's return is not -100%"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")  # The forger takes a root of a negative wealth.
def test_forged_accounts_of_a_ragged_panel_fail(squeezed, edit, fault):
    assert fault in forged(squeezed, SHORT, edit)


def test_a_comparator_cannot_claim_an_open_order_while_every_asset_trades(squeezed):
    def claim(accounts):
        fills = np.flatnonzero((accounts.traded_notional > 0) & (accounts.delayed_orders == 0))
        first, second = next(pair for pair in pairwise(fills) if not accounts.open_orders[pair[0]])
        accounts.open_orders[first:second] = 1
        accounts.open_weight[first:second] = 0.5
        accounts.unfilled_orders[second] = 1

    assert "held or wanted could trade" in forged(squeezed, ("trend", "deterministic", "costed_comparator"), claim)


def test_a_real_open_order_excuses_only_its_own_weight(squeezed):
    def overstate(accounts):
        accounts.risky_exposure[np.flatnonzero(accounts.open_orders)[0] + 1] += 3

    assert "further from the tape's than its open orders" in forged(squeezed, TREND, overstate)


def test_a_holding_that_was_delisted_excuses_no_later_order(tmp_path):
    """BBB is wanted at the fill after its last price, so that order stays open. Nothing is stuck afterwards."""
    prices = walks()
    prices.loc["2018-03-02":, "BBB"] = np.nan
    protocol = small_protocol(
        data__alignment="ragged",
        data__delisting_return=0,
        strategies__trend=expression("0 * close + 0.2"),
        switches=[],
    )
    bundle = bundle_of(tmp_path, protocol, prices)
    assert bundle.sheets["held_up_orders"].records(strategy="trend")[0]["unfilled_orders"] == "1"
    assert audited(bundle).faults == []

    def hide_exposure(accounts):
        first, second = np.flatnonzero(accounts.traded_notional)[-2:]
        accounts.risky_exposure[first + 1] += 0.5
        accounts.open_orders[first:second] = 1
        accounts.open_weight[first:second] = 0.5
        accounts.unfilled_orders[second] = 1

    assert "held or wanted could trade" in forged(bundle, TREND, hide_exposure)


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    protocol = small_protocol(
        strategies__trend={"kind": "expression", "score": "0.2", "portfolio": {"kind": "weights"}}
    )
    return bundle_of(tmp_path_factory.mktemp("complete"), protocol, walks())


def test_no_order_is_held_up_where_no_price_is_missing(complete):
    assert "every asset could trade" in forged(complete, TREND, more_exposure_behind_an_open_order)


def test_a_long_account_with_cash_to_spare_cannot_be_called_ruined(complete):
    def ruin(accounts):
        accounts.net_return[100] = -1
        for name, series in accounts.until_ruin().columns.items():
            accounts.columns[name][:] = series

    assert "assets lose more than they were worth" in forged(complete, TREND, ruin)
