"""The section on how a live study's prices changed from one read to the next."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report.abridging import excerpt, short_list
from prereg.artifacts.report.blocks import Block, Fact, Facts, Section
from prereg.artifacts.report.cells import Row, distinct
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.listings import number_column, text_column
from prereg.artifacts.report.markup import html
from prereg.artifacts.report.wording import count

TABLE = "price_changes"
_MOST_UNFOLDED = 12
_REVISIONS = ("revised", "added", "removed")
_READ = text_column("Read through", "through")
_SYMBOL = text_column("Symbol", "symbol")
_REVISION_COLUMNS = (
    _READ,
    _SYMBOL,
    text_column("Period", "period"),
    text_column("Its returns were", "change"),
    number_column("Checksum moved by", "size", ".2%"),
)
_RESCALING_COLUMNS = (_READ, _SYMBOL, number_column("Factor", "size", ".5f"))


def price_changes(report: Report) -> Section:
    """Sum up each panel's changes, then list the revisions and the rescalings."""
    lead = (
        "Each decision and each look reads the whole history again. A provider rescales it for every dividend and "
        "split, which changes no return, and now and then revises it. Neither is a deviation. The ledger has a "
        "checksum of each symbol's returns in each whole month or year, so a change within an unfinished month is not "
        "seen."
    )
    return Section("price-changes", "How the prices changed", lead, report.by_panel(_changes, every_panel=True))


def revisions(report: Report) -> Iterator[Fact]:
    """Say, for the first screen, whose past returns have changed."""
    rows = _revisions_among(report.tables.rows(TABLE))
    if rows:
        yield Fact(
            "Revised prices",
            html('{} The table <a href="#price-changes">price_changes</a> lists them.', _revised(rows)),
        )


def _changes(panel: Panel) -> Iterator[Block]:
    rows = panel.rows(TABLE)
    if not rows:
        return
    revised = _revisions_among(rows)
    rescaled = panel.rows(TABLE, change="rescaled")
    facts = [
        Fact("Grown", _dates_words(panel.rows(TABLE, change="grown"))),
        Fact("Rescaled", f"{count(len(rescaled), 'time')}: {_symbols(rescaled)}." if rescaled else "Never."),
        Fact("Revised", _revised(revised) if revised else "No past return changed by more than a basis point."),
    ]
    shrunk = panel.rows(TABLE, change="shrunk")
    if shrunk:
        facts.insert(1, Fact("Shrunk", _dates_words(shrunk)))
    yield Facts(facts)
    yield from panel.listing("Each revision", revised, _REVISION_COLUMNS, folded=len(revised) > _MOST_UNFOLDED)
    yield from panel.listing("Each rescaling", rescaled, _RESCALING_COLUMNS, folded=len(rescaled) > _MOST_UNFOLDED)


def _revisions_among(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["change"] in _REVISIONS]


def _revised(rows: Sequence[Row]) -> str:
    periods = count(len(distinct(rows, "period")), "past month or year", "past months or years")
    return f"Returns in {periods} changed after they had been read: {_symbols(rows)}."


def _dates_words(rows: Sequence[Row]) -> str:
    dates = round(sum(row.value("size") or 0 for row in rows))
    return f"By {count(dates, 'date')}, over {count(len(rows), 'read')}." if rows else "Not yet."


def _symbols(rows: Sequence[Row]) -> str:
    return short_list([excerpt(symbol, 30) for symbol in distinct(rows, "symbol")])


SECTIONS = {145: price_changes}
