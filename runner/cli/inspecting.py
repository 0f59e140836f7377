"""`prereg inspect`: prints how price files are understood, as a summary, as JSON or as canonical CSV."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prereg.protocol.errors import UsageError
from prereg.runner.cli.output import json_option, say, say_how_many_more, say_json, say_table
from prereg.runner.cli.reading_options import Setting, reading_options

if TYPE_CHECKING:
    from prereg.marketdata.readers.catalog import Catalog, ReadFile
    from prereg.marketdata.survey import Survey
    from prereg.runner.inspecting import Inspection

_MOST_ROWS_SHOWN = 30
_MOST_ROW_NUMBERS_SHOWN = 5


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--csv", "as_csv", is_flag=True, help="Print the canonical matrix of closes.")
@json_option
@reading_options
def inspect(paths: tuple[Path, ...], as_csv: bool, as_json: bool, **settings: Setting) -> None:
    """Show how price files, or folders of them, are understood.

    A protocol freezes the same settings under data.reading.
    """
    from prereg.marketdata.canonical import canonical_chunks
    from prereg.runner import inspecting

    if as_csv and as_json:
        raise UsageError("--csv and --json both print on standard output.", "Choose one.")
    inspection = inspecting.inspect(*paths, **settings)
    if as_json:
        _say_as_json(inspection)
    elif as_csv:
        for chunk in canonical_chunks(inspection.survey.bars):
            click.echo(chunk, nl=False)
        _say_warnings_and_flags(inspection.survey, err=True)
    else:
        _say_files(inspection)
        say()
        _say_symbols(inspection.survey)
        say(f"input_sha256: {inspection.input_sha256}")
        _say_warnings_and_flags(inspection.survey, err=False)


def _say_as_json(inspection: "Inspection") -> None:
    survey = inspection.survey
    say_json(
        {
            "input_sha256": inspection.input_sha256,
            "symbols": survey.bars.symbols,
            "first": str(survey.bars.dates[0]),
            "last": str(survey.bars.dates[-1]),
            "dates": len(survey.bars.dates),
            "files": [_file_as_json(file, inspection.catalog) for file in inspection.catalog.read],
            "coverage": [asdict(series) for series in survey.coverage],
            "flags": [flag.model_dump(mode="json", exclude={"action"}) for flag in survey.flags],
            "warnings": survey.warnings,
        }
    )


def _file_as_json(file: "ReadFile", catalog: "Catalog") -> dict[str, object]:
    """How one table was read. Its hash is that of its file on disk, so a table in several parts has none."""
    first, *other_parts = file.stored_in
    return {
        "name": file.prices.name,
        "sha256": None if other_parts else catalog.digests[first],
        "layout": file.prices.layout,
        "column": file.prices.column,
        "decimal": file.prices.decimal,
        "skipped_rows": file.prices.skipped_rows,
    }


def _say_files(inspection: "Inspection") -> None:
    """Print a table of the files, and how each was read."""
    rows = []
    for file in inspection.catalog.files:
        fields = ", ".join(file.series[0].fields)
        rows.append((file.name, file.layout, file.column, fields, _list_row_numbers(file.skipped_rows)))
    say_table(("file", "layout", "column used", "fields", "text rows skipped"), rows[:_MOST_ROWS_SHOWN])
    say_how_many_more(len(rows), _MOST_ROWS_SHOWN, "in --json")


def _say_symbols(survey: "Survey") -> None:
    """Print a table of what each symbol's prices cover, and the totals."""
    rows: list[Sequence[object]] = []
    for series in survey.coverage:
        if series.values:
            ends = (series.first, series.first_value, series.last, series.last_value)
            rows.append((series.symbol, series.spacing, *ends, series.values, series.missing))
        else:
            rows.append((series.symbol, "empty", "", "", "", "", 0, ""))
    say_table(("symbol", "spacing", "first", "value", "last", "value", "values", "missing"), rows[:_MOST_ROWS_SHOWN])
    say_how_many_more(len(rows), _MOST_ROWS_SHOWN, "in --json")
    dates = survey.bars.dates
    say(f"\nSymbols: {len(rows):,}. Dates: {len(dates):,}, from {dates[0]} to {dates[-1]}.")


def _say_warnings_and_flags(survey: "Survey", *, err: bool) -> None:
    """Print the readers' warnings, and the flags, each of which marks suspect prices."""
    for warning in survey.warnings:
        say(f"warning: {warning}", err=err)
    for flag in survey.flags[:_MOST_ROWS_SHOWN]:
        say(f"flag: {flag}", err=err)
    say_how_many_more(len(survey.flags), _MOST_ROWS_SHOWN, "in --json", err=err)


def _list_row_numbers(numbers: Sequence[int]) -> str:
    """The first few numbers, separated by commas."""
    if not numbers:
        return "none"
    shown = [str(number) for number in numbers[:_MOST_ROW_NUMBERS_SHOWN]]
    if len(numbers) > _MOST_ROW_NUMBERS_SHOWN:
        shown.append("...")
    return ", ".join(shown)
