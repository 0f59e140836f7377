"""Live studies, lived through in 2019 with a clock of their own and an authority on loopback."""

import shutil
from datetime import date

import pandas as pd

from prereg.runner import export

from support import saved
from support.live import LIVE, RULE, Life
from support.local_tsa import LocalAuthority
from support.looking import HYPOTHESES, finish, look, rising_prices
from support.make_fixtures.protocols import short_protocol


def begin(folder, frozen, strategies):
    """A study of the first half of 2019. One session has no prices."""
    protocol = short_protocol(
        data__calendar="XNYS",
        data__end="2019-06-28",
        schedule={"kind": "monthly", "on": "last"},
        strategies=strategies,
        **HYPOTHESES,
    )
    prices = rising_prices()["2018-07-02":"2019-07-01"].drop(pd.Timestamp("2019-02-13"))
    return Life(folder, prices.round(4), frozen, protocol=protocol)


def expired_authority(life, out):
    """An authority whose certificates ran out in 2020, as any will have when an old record is audited."""
    days = [(day - date.today()).days for day in (date(2018, 1, 1), date(2020, 1, 1))]
    authority = LocalAuthority(life.study.folder.with_name("authority"), clock=life.clock, days=days)
    shutil.copy(authority.root, out / "authority.pem")
    return authority


def live(folder, out):
    """Weights handed in on time, a look, a late stamp, a missed decision, and the final run.

    The rule beside them first decides on a close that is later revised. All prices are then rescaled.
    """
    life = begin(folder, "2018-12-31 12:00", {"trend": LIVE, "rule": RULE})
    revised = (life.prices * 0.99).round(4)
    life.prices.loc["2019-01-31", "CCC"] *= 0.85
    with expired_authority(life, out) as authority:
        life.at("2019-01-31").decide(weights={"AAA": 1}, tsa=authority.url)
        life.prices = revised
        life.at("2019-02-28").decide(weights={"AAA": 0.5, "BBB": 0.5}, tsa=authority.url)
        life.at("2019-03-29").decide(weights={"BBB": 1}, tsa=authority.url)
        export(out / "interim.zip", bundle=look(life, "2019-04-15").path, for_auditor=True)
        life.at("2019-04-30").decide(weights={"CCC": 1})
        life.at("2019-05-06").decide(tsa=authority.url)
    finish(life, "2019-07-01")
    saved(life.prices, out / "prices.csv")
    return life.study


def live_under_way(folder, out):
    """A rule that was frozen after its window began, a look, and then a commitment that is still sealed."""
    life = begin(folder, "2019-02-20 12:00", {"trend": RULE})
    with expired_authority(life, out) as authority:
        life.at("2019-02-28").decide(tsa=authority.url)
        life.at("2019-03-29").decide(tsa=authority.url)
        look(life, "2019-04-15")
        life.at("2019-04-30").decide(tsa=authority.url)
    export(out / "publishable.zip", study=folder, to_date=True)
    saved(life.prices, out / "prices.csv")
    return life.study
