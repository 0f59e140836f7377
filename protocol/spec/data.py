"""The protocol's `data` section (the source, the dates, the rules for imperfect prices) and its `panels`.

A panel is one universe of assets, with the series that its cash earns and any others that its features read.
"""

from datetime import date
from typing import Annotated, Final, Literal

from pydantic import Field

from prereg.protocol.spec.frequency import Frequency
from prereg.protocol.spec.reading import FlagRules, ReadSettings
from prereg.protocol.spec.sources import Source
from prereg.protocol.spec.values import Distinct, Expression, Identifier, Sessions, StudyPath, Symbol, Text
from prereg.protocol.strict import Strict

Day = Annotated[date, Field(ge=date(1800, 1, 1), le=date(2199, 12, 31))]


class Development(Strict):
    """The dates on which `prereg develop` tries ideas. To keep a holdout, end them before `data.evaluation_start`."""

    evaluation_start: Day
    """The first date whose return counts in a trial. Dates from `data.start` until then are history only."""
    end: Day
    """The last date that a trial reads, included."""


class Data(Strict):
    """The source, the dates and the rules for imperfect prices."""

    source: Annotated[Source, Field(discriminator="kind")]
    """Where the prices come from."""
    start: Day
    """The first date read. Dates before `evaluation_start` are history only."""
    development: Development | None = None
    """The window for `prereg develop`."""
    evaluation_start: Day
    """The first date whose return counts."""
    end: Day
    """The last date, included. A study cannot run until this day is over."""
    frequency: Frequency = "daily"
    """Whether each row of prices (a session) is a day, a week or a month. A week is dated by its Sunday, and a month by
    its last day."""
    calendar: Annotated[str, Field(pattern=r"^[A-Za-z0-9_/]{1,40}$")] | None = None
    """The exchange, as `exchange_calendars` names it, such as `XNYS`. It gives holidays, month ends, and the times of
    each open and close. A live study needs it."""
    sessions_per_year: Annotated[int, Field(ge=12, le=366)]
    """Annualises every figure: 252 for most exchanges, 365 for markets that never close, 52 for weeks, and 12 for
    months."""
    minimum_history_sessions: Sessions
    """The fewest sessions that a panel needs before `evaluation_start`. One with fewer is excluded from the study."""
    alignment: Literal["complete_rows", "ragged"]
    """`complete_rows` keeps only the dates on which every series has a price. `ragged` lets assets list late, pause and
    be delisted."""
    delisting_return: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The return that a holder gets after a delisted asset's last price, unless the price file gives one: -0.3 is a
    loss of 30%. Required when `alignment` is `ragged`."""
    local_currency_returns: bool = False
    """Whether assets may be priced in different currencies. Each return then counts in its own currency, as if hedged
    at no cost."""
    flags: FlagRules
    """What a run does about each kind of suspect price."""
    reading: Annotated[tuple[ReadSettings, ...], Field(max_length=100)] = ()
    """How to read files that could be read in more than one way."""
    publication_rights: Text
    """What you may publish of these prices, in your own words."""

    @property
    def closures(self) -> tuple[date, ...]:
        """Sessions of the calendar on which the exchange stayed shut. Only `decide` is ever told of any."""
        return ()


class RateCash(Strict):
    """Cash earns the latest annual rate that was known at the previous close."""

    kind: Literal["rate"]
    symbol: Symbol
    """The series that holds the rate."""
    unit: Literal["percent", "fraction"]
    """Whether 5% is written 5 or 0.05."""
    day_count: Literal["actual_360", "actual_365", "sessions"]
    """Accrue by calendar days, or by one `sessions_per_year`-th each session."""


class ZeroCash(Strict):
    """Cash earns nothing."""

    kind: Literal["zero"]


class Context(Strict):
    """A series that features may read and that is not traded."""

    symbol: Symbol
    """The series. It may also be one of the panel's assets."""
    lag_sessions: Annotated[int, Field(ge=0, le=1_000)]
    """How many sessions late its values arrive: 1 for a market that closes after this panel's."""


class Membership(Strict):
    """Point-in-time membership: an asset is eligible from the day it is added to the day before it is removed."""

    file: StudyPath
    """A table of symbol, added and removed. It is frozen with the study."""
    renames: dict[Symbol, Symbol]
    """From a symbol in the table to the symbol that the prices use."""


ALL: Final = "all"


class Panel(Strict):
    """One universe of assets."""

    symbols: Annotated[tuple[Symbol, ...], Field(min_length=1, max_length=10_000), Distinct] | Literal["all"]
    """The assets that strategies may hold. `all` takes every series in the files, except cash, context series, factors
    and those that benchmarks hold."""
    cash: Symbol | Annotated[RateCash | ZeroCash, Field(discriminator="kind")]
    """What cash earns: the return of a symbol such as `"BIL"`, an interest rate, or nothing."""
    context: dict[Identifier, Context] = Field(default_factory=dict)
    """Series that strategies may read but not trade, by name. An expression reads one as `name.close`."""
    membership: Membership | None = None
    """A table of when each asset is in the universe. Without this or `eligible`, an asset is in it whenever it has a
    price."""
    eligible: Expression | None = None
    """An asset is in the universe only on dates when this is true, as in `raw_close > 5`. Missing counts as false."""

    @property
    def listed_symbols(self) -> tuple[str, ...]:
        """The assets that the protocol names, which are none if it takes `all`."""
        return () if self.symbols == ALL else self.symbols

    @property
    def has_several_assets(self) -> bool:
        """Whether there may be more than one asset."""
        return len(self.listed_symbols) != 1

    @property
    def cash_symbol(self) -> str | None:
        """The series that the cash return is read from, or None if cash earns nothing."""
        if isinstance(self.cash, str):
            return self.cash
        return self.cash.symbol if isinstance(self.cash, RateCash) else None
