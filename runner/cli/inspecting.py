"""`prereg inspect`: how price files are understood."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.protocol.errors import UsageError
from prereg.runner.cli.output import json_option, say, say_json, say_table

if TYPE_CHECKING:
    from prereg.marketdata.readers.catalog import Catalog
    from prereg.marketdata.survey import Survey

_SHOWN = 30
_SETTINGS: dict[str, tuple[str | tuple[str, ...], str]] = {
    "files": ("PATTERN", "Apply the other settings only to files whose name matches."),
    "encoding": ("NAME", "The encoding of text that is not UTF-8, such as cp1252 or utf-16."),
    "sheet": ("NAME", "The sheet to read in a workbook."),
    "date_column": ("HEADING", "The column of dates."),
    "date_order": (("dmy", "mdy", "ymd"), "The order of day, month and year."),
    "date_format": ("PATTERN", "A strptime pattern, or excel, unix or unix_ms."),
    "decimal": ((".", ","), "The decimal mark."),
    "symbol_column": ("HEADING", "The column of symbols in a long file."),
    "symbol": ("NAME", "The symbol of a file that holds one series."),
    "price_column": ("HEADING", "The column of prices in a long or one-symbol file."),
    "values": (("prices", "returns", "percent_returns", "rate"), "What the numbers are."),
}


def _setting_options(command: Callable[..., None]) -> Callable[..., None]:
    for key, (form, text) in reversed(_SETTINGS.items()):
        flag = f"--{key.replace('_', '-')}"
        if isinstance(form, str):
            command = click.option(flag, metavar=form, help=text)(command)
        else:
            command = click.option(flag, type=click.Choice(form), help=text)(command)
    return command


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--csv", "as_csv", is_flag=True, help="Print the canonical matrix of closes.")
@json_option
@_setting_options
def inspect(paths: tuple[Path, ...], as_csv: bool, as_json: bool, **chosen: str | None) -> None:
    """Show how price files, or folders of them, are understood.

    A protocol freezes the same settings under data.reading.
    """
    from prereg.marketdata.canonical import canonical_chunks
    from prereg.runner import inspecting

    if as_csv and as_json:
        raise UsageError("--csv and --json both print on standard output.", "Choose one.")
    inspection = inspecting.inspect(*paths, **chosen)
    catalog, found = inspection.catalog, inspection.survey
    if as_json:
        say_json(_document(catalog, found, inspection.input_sha256))
    elif as_csv:
        for chunk in canonical_chunks(found.bars):
            click.echo(chunk, nl=False)
        _say_doubts(found, err=True)
    else:
        _say_summary(catalog, found, inspection.input_sha256)
        _say_doubts(found, err=False)


def _document(catalog: "Catalog", found: "Survey", digest: str) -> dict[str, object]:
    about = ("name", "sha256", "layout", "column", "decimal", "skipped_rows")
    return {
        "input_sha256": digest,
        "symbols": found.bars.symbols,
        "first": str(found.bars.dates[0]),
        "last": str(found.bars.dates[-1]),
        "dates": len(found.bars.dates),
        "files": [{key: getattr(file, key) for key in about} for file in catalog.files],
        "coverage": [asdict(entry) for entry in found.coverage],
        "flags": [flag.model_dump(mode="json", exclude={"action"}) for flag in found.flags],
        "warnings": found.warnings,
    }


def _say_summary(catalog: "Catalog", found: "Survey", digest: str) -> None:
    files = [
        (file.name, file.layout, file.column, ", ".join(file.series[0].fields), _rows(file.skipped_rows))
        for file in catalog.files
    ]
    say_table(("file", "layout", "column used", "fields", "text rows skipped"), files[:_SHOWN])
    _say_rest(len(files), err=False)
    say()
    symbols = [
        (one.symbol, one.spacing, one.first, one.first_value, one.last, one.last_value, one.values, one.missing)
        if one.values
        else (one.symbol, "empty", "", "", "", "", 0, "")
        for one in found.coverage
    ]
    say_table(("symbol", "spacing", "first", "value", "last", "value", "values", "missing"), symbols[:_SHOWN])
    _say_rest(len(symbols), err=False)
    dates = found.bars.dates
    say(f"\nSymbols: {len(symbols):,}. Dates: {len(dates):,}, from {dates[0]} to {dates[-1]}.")
    say(f"input_sha256: {digest}")


def _rows(numbers: tuple[int, ...]) -> str:
    return ", ".join(map(str, numbers[:5])) + (", ..." if numbers[5:] else "") or "none"


def _say_doubts(found: "Survey", *, err: bool) -> None:
    for warning in found.warnings:
        say(f"warning: {warning}", err=err)
    for flag in found.flags[:_SHOWN]:
        say(f"flag: {flag}", err=err)
    _say_rest(len(found.flags), err=err)


def _say_rest(count: int, *, err: bool) -> None:
    if count > _SHOWN:
        say(f"  and {count - _SHOWN:,} more, which --json lists", err=err)
