"""The words that head columns, in the languages that price files come in, and how headings and symbols are compared.

Each kind of column has a table of `Words`. A column's role is the kind of value that it holds for a symbol: a price
field such as `open`, or another key of `ROLES` such as `adjusted_close`.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from prereg.protocol.spec.fields import OTHER_FIELDS, SCALED_FIELDS
from prereg.protocol.spec.values import fold_case

Words = Mapping[str, int]
"""The rank of each `heading_key` that can head one kind of column. Of two such columns, the lower rank is meant."""

_TRAILING_UNIT = re.compile(r"(?<=\w)\s*(?:[(\[](?!adj)[^()\[\]]*[)\]]| in (?:usd|eur|gbp|chf))\s*$")
"""Matches ` (usd)`, ` [%]` or ` in eur` at the end of a heading, but not ` (adjusted)`."""
_LEADING_NUMBER = re.compile(r"^\s*\d\d?[a-z]?\. ")
"""Matches the start of Alpha Vantage's `4. close`."""


@lru_cache(maxsize=65_536)
def heading_key(heading: str) -> str:
    """Return a heading without its case, accents, punctuation and trailing unit: `Adj. Close (USD)` is `adjclose`."""
    # Upper case comes first so that the Turkish dotless i ends as a plain i.
    folded = _LEADING_NUMBER.sub("", heading.upper().casefold())
    decomposed = unicodedata.normalize("NFKD", _TRAILING_UNIT.sub("", folded))
    return "".join(letter for letter in decomposed if letter.isalnum())


@lru_cache(maxsize=65_536)
def symbol_key(symbol: str) -> str:
    """Return the spelling by which symbols are compared: by `fold_case`, with no padding or invisible characters."""
    words = unicodedata.normalize("NFKC", symbol).split()
    visible = "".join(filter(str.isprintable, " ".join(words)))
    return fold_case(visible.strip(' "'))


def _words(*ranks: str) -> Words:
    """Build a table of words from one space-separated string for each rank, starting with rank 0."""
    return {heading_key(word): rank for rank, words in enumerate(ranks) for word in words.split()}


def _adjusted(word: str) -> str:
    """Return the usual ways to head the adjusted form of a field, separated by spaces."""
    return f"adj{word} adjusted{word} adjustment{word} {word}adj {word}adjusted"


DATE = _words(
    "decisiontimestamp decisiondate",
    "date dates tradedate tradingdate caldt dlycaldt mthcaldt datadate observationdate pricedate rebalancedate datum "
    "data fecha dato päivämäärä tarih tanggal дата 日期 日付 날짜 일자",
    "datetime timestamp time day dt period",
)
ORDINARY_DATE_RANK = 1
"""The rank of `date` itself and its translations."""

SYMBOL = _words(
    "symbol symbols ticker tickers tickersymbol tic símbolo simbolo symbole тикер 代码 股票代码 銘柄コード",
    "sym ric code tscode stockcode código asset instrument security stock ativo activo papel titre aktie",
    "permno isin sedol cusip gvkey secid id",
    "name",
)
CERTAIN_SYMBOL_RANK = 0
"""Words of this rank head a column of symbols whatever it holds. The others may themselves be tickers."""
IDENTIFIERS = (("permno",), ("gvkey", "iid"), ("lpermno",), ("permaticker",), ("secid",), ("figi",), ("compositefigi",))
"""Headings that together identify a security for its whole life, best first. An ISIN or a CUSIP can change."""
CRSP = _words("permno dlyprc dlyret mthprc mthret")
"""Headings that show a table to be CRSP's."""
CURRENCY = _words("curcdd currency currencycode ccy crncy curr währung devise moneda moeda valuta 币种 通貨")

_ADJUSTED_CLOSE = _words(
    f"{_adjusted('close')} {_adjusted('price')} adjustedclosingprice adjustedcloseprice adjusted adjprc adjc "
    "totalreturnindex totreturnindexgrossdvds fechamentoajustado cierreajustado clôtureajustée "
    "chiusuraaggiustata adjschluss adjschlusskurs bereinigterschlusskurs 調整後終値"
)
CLOSE = _words(
    "close closeprice closingprice closing closelast pxlast dlyprc schluss "
    "schlusskurs clôture fermeture cierre fechamento chiusura slot slotkoers zamknięcie stängningskurs slutkurs "
    "kapanis закрытие 收盘 收盘价 收盤價 終値 종가",
    "lastprice price prices dlyclose mthprc último dernier zuletzt letzter ostatnio laatste şimdi terakhir kurs cours "
    "precio preço prezzo preis prix koers цена",
    "last prc prccd px nav value level",
)
SHORT_CLOSE_RANK = 2
"""Words of this rank are also tickers, so they name a price only beside other fields."""
TRADED_CLOSE = _words("prc dlyprc dlyclose mthprc prccd")
"""The words for a close that their vendors never adjust."""
QUOTES = _words("bid ask mid offer bidprice askprice midprice pxbid pxask pxmid dlybid dlyask vwap settle settlement")
"""Prices other than the close that are on its scale."""

_FIELD_WORDS = {
    "open": _words(
        "open openprice pxopen openprc dlyopen prcod eröffnung eröffn eröffnungskurs erster ouverture ouv apertura "
        "abertura opening otwarcie acilis открытие откр 开盘 开盘价 開盤價 始値 시가"
    ),
    "high": _words(
        "high highprice pxhigh askhi dlyhigh prchd hoch tageshoch haut plushaut máximo máxima massimo hoog najwyższy "
        "max yüksek максимум макс 最高 最高价 最高價 高値 고가"
    ),
    "low": _words(
        "low lowprice pxlow bidlo dlylow prcld tief tagestief bas plusbas mínimo mínima minimo laag najniższy min "
        "düşük минимум мин 最低 最低价 最低價 安値 저가"
    ),
    "volume": _words(
        "volume pxvolume dlyvol cshtrd sharestraded totaltradedquantity tottrdqty volumen wolumen hacim объём 成交量 "
        "出来高 거래량",
        "vol",
        f"adjvo {_adjusted('volume')}",
    ),
}
ROLES: Mapping[str, Words] = {
    "adjusted_close": _ADJUSTED_CLOSE,
    "close": CLOSE,
    "raw_close": _words("unadjustedclose unadjclose rawclose closeunadj closeunadjusted closeraw"),
    **{f"adjusted_{name}": _words(f"{_adjusted(name)} adj{name[0]}") for name in SCALED_FIELDS},
    **{name: _FIELD_WORDS.get(name, _words(name)) for name in OTHER_FIELDS},
    "return": _words(
        "return returns ret dlyret mthret dailyreturn totalreturn rendite rendement retorno",
        "retx dlyretx pctchg 涨跌幅",
    ),
    "delisting_return": _words("dlret delret delistingreturn delistreturn"),
    "delisting_flag": _words("dlydelflg mthdelflg"),
    "split": _words("split splits splitratio splitfactor splitcoefficient"),
    "yahoo_split": _words("stocksplits"),
    "dividend": _words("dividend dividends dividendamount exdividend cashdividend divcash divamt", "divd", "div"),
    "price_divisor": _words("cfacpr dlycumfacpr mthcumfacpr ajexdi"),
    "return_factor": _words("trfd"),
    "adjustment_factor": _words("adjfactor adjustmentfactor adjustfactor 复权因子"),
    "unused": _words("capitalgains change var turnover repaired"),
}
"""The words for each role. A price field that has none in `_FIELD_WORDS` is headed with its own name."""
CLOSE_ROLES = ("adjusted_close", "close", "raw_close")
"""The roles of the columns that can be the price, best first."""

WEIGHT = _words("targetweight targetweights", "weight weights gewicht poids peso", "allocation target w")
ADDED = _words("added dateadded addeddate startdate start from fromdate since entry entrydate joined begin mbrstartdt")
REMOVED = _words("removed dateremoved removeddate enddate end ending to todate thru until exit exitdate left mbrenddt")
REMARKS = _words("note notes comment comments remark remarks source currency weekday strategy status")
"""Headings of columns of text that are no symbol's prices."""
SUMMARY = _words("total totals grandtotal sum average avg mean median count rows min max summe gesamt moyenne média")
"""The first words of rows that sum up a table from below."""

RATE_NAME = re.compile(
    r"DTB\d+\w*|DGS\d+\w*|TB\d+MS|GS\d+|DFF|EFFR|FEDFUNDS|\^(IRX|FVX|TNX|TYX)|.*(EURIBOR|LIBOR|SONIA|YIELD|T-?BILL ).*"
    r"|(.*[ _])?RATE([ _].*)?"
)
"""Names of interest rates that are not also tickers."""


def role_of(heading: str) -> str | None:
    """Return the key of `ROLES` that a heading stands for, if any."""
    word = heading_key(heading)
    for role, words in ROLES.items():
        if word in words:
            return role
    return None
