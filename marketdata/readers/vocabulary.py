"""The words that head columns and name months, in the languages that price files come in."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=65_536)
def plain(heading: str) -> str:
    """A heading without its case, accents, punctuation and trailing unit: `Adj. Close (USD)` is `adjclose`."""
    bare = re.sub(
        r"(?<=\w)\s*(?:[(\[](?!adj)[^()\[\]]*[)\]]| in (?:usd|eur|gbp|chf))\s*$", "", heading.upper().casefold()
    )
    return "".join(letter for letter in unicodedata.normalize("NFKD", bare) if letter.isalnum())


@lru_cache(maxsize=65_536)
def symbol_key(symbol: str) -> str:
    """The spelling by which symbols are compared: upper case, with no padding or invisible characters."""
    words = unicodedata.normalize("NFKC", symbol).upper().split()
    return "".join(filter(str.isprintable, " ".join(words))).strip(' "')


def _words(*ranks: str) -> dict[str, int]:
    """Words by rank. Where a file has columns of two ranks, the earlier rank is meant."""
    return {plain(word): rank for rank, words in enumerate(ranks) for word in words.split()}


def _adjusted(word: str) -> str:
    return f"adj{word} adjusted{word} {word}adj {word}adjusted"


DATE = _words(
    "decisiontimestamp decisiondate",
    "date dates tradedate tradingdate caldt dlycaldt datadate observationdate pricedate rebalancedate datum data fecha "
    "dato päivämäärä tarih tanggal дата 日期 日付 날짜 일자",
    "datetime timestamp time day dt period",
)
SYMBOL = _words(
    "symbol symbols ticker tickers tickersymbol tic símbolo simbolo symbole тикер 代码 股票代码 銘柄コード",
    "sym ric code tscode stockcode código asset instrument security stock ativo activo papel titre aktie",
    "permno isin sedol cusip gvkey secid id",
    "name",
)
ADJUSTED_CLOSE = _words(
    f"{_adjusted('close')} {_adjusted('price')} adjustedclosingprice adjustedcloseprice adjusted adjprc "
    "totalreturnindex totreturnindexgrossdvds fechamentoajustado cierreajustado clôtureajustée "
    "chiusuraaggiustata adjschluss adjschlusskurs bereinigterschlusskurs 調整後終値"
)
CLOSE = _words(
    "close closeprice closingprice closing closelast pxlast unadjustedclose rawclose closeunadj dlyclose schluss "
    "schlusskurs clôture fermeture cierre fechamento chiusura slot slotkoers zamknięcie stängningskurs slutkurs "
    "kapanis закрытие 收盘 收盘价 收盤價 終値 종가",
    "lastprice price prices dlyprc último dernier zuletzt letzter ostatnio laatste şimdi terakhir kurs cours precio "
    "preço prezzo preis prix koers цена",
    "last prc prccd px nav value level",
)
SHORT_CLOSE_RANK = 2
"""Words of this rank are also tickers, so they name a price only beside other fields."""
FIELDS = {
    "adjusted_close": ADJUSTED_CLOSE,
    "close": CLOSE,
    "adjusted_open": _words(_adjusted("open")),
    "adjusted_high": _words(_adjusted("high")),
    "adjusted_low": _words(_adjusted("low")),
    "open": _words(
        "open openprice pxopen openprc eröffnung eröffn eröffnungskurs erster ouverture ouv apertura abertura opening "
        "otwarcie acilis открытие откр 开盘 开盘价 開盤價 始値 시가"
    ),
    "high": _words(
        "high highprice pxhigh hoch tageshoch haut plushaut máximo máxima massimo hoog najwyższy max yüksek максимум "
        "макс 最高 最高价 最高價 高値 고가"
    ),
    "low": _words(
        "low lowprice pxlow tief tagestief bas plusbas mínimo mínima minimo laag najniższy min düşük минимум мин 最低 "
        "最低价 最低價 安値 저가"
    ),
    "volume": _words(
        "volume pxvolume sharestraded totaltradedquantity tottrdqty volumen wolumen hacim объём 成交量 出来高 거래량",
        f"vol {_adjusted('volume')}",
    ),
    "return": _words("return returns ret dlyret dailyreturn totalreturn rendite rendement retorno"),
    "other": _words("dividends dividend divcash stocksplits splitfactor capitalgains change var turnover repaired"),
}
WEIGHT = _words("targetweight targetweights", "weight weights gewicht poids peso", "allocation target w")
ADDED = _words("added dateadded addeddate startdate start from fromdate since entry entrydate joined begin mbrstartdt")
REMOVED = _words("removed dateremoved removeddate enddate end ending to todate thru until exit exitdate left mbrenddt")
REMARKS = _words("note notes comment comments remark remarks source currency weekday strategy status")
SUMMARY = _words("total totals grandtotal sum average avg mean median count rows min max summe gesamt moyenne média")

RATE_NAME = re.compile(
    r"DTB\d+\w*|DGS\d+\w*|TB\d+MS|GS\d+|DFF|EFFR|FEDFUNDS|\^(IRX|FVX|TNX|TYX)|.*(EURIBOR|LIBOR|SONIA|YIELD|T-?BILL ).*"
    r"|(.*[ _])?RATE([ _].*)?"
)
"""Names of interest rates that are not also tickers."""

_MONTH_NAMES = (
    "january januar jänner janvier enero janeiro gennaio januari styczeń stycznia",
    "february februar février febrero fevereiro febbraio februari luty lutego",
    "march märz maerz mrz mars marzo março maart mrt marzec marca",
    "april avril abril aprile kwiecień kwietnia",
    "may mai mayo maio maggio mei maj maja",
    "june juni juin junio junho giugno czerwiec czerwca",
    "july juli juillet julio julho luglio lipiec lipca",
    "august août agosto augustus augusti sierpień sierpnia",
    "september septembre septiembre setembro settembre wrzesień września",
    "october oktober octobre octubre outubro ottobre październik października",
    "november novembre noviembre novembro listopad listopada",
    "december dezember décembre diciembre dezembro dicembre grudzień grudnia",
)
_MONTHS = {plain(name): number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}


@lru_cache(maxsize=1024)
def month_of(word: str) -> int | None:
    """The month that a name or its first three or more letters stand for, if they can stand for only one."""
    start = plain(word)
    months = {number for name, number in _MONTHS.items() if name.startswith(start)}
    return months.pop() if len(start) >= 3 and len(months) == 1 else None


def field_of(heading: str) -> str | None:
    """The key of `FIELDS` that a heading stands for."""
    word = plain(heading)
    return next((field for field, words in FIELDS.items() if word in words), None)
