"""Prints verdicts, each with the p-value, the level and the number of families that it rests on."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from prereg.analysis.tables.ledger_rows import deciding_p_column
from prereg.artifacts.report.wording import in_units, metric_format
from prereg.runner.cli.output import formatted, say, say_table

_Row = Mapping[str, str]
_HEADER = ("hypothesis", "panel", "estimate", "adjusted p", "level", "families", "verdict", "standing", "evidence")
_OTHER_P_VALUES = {
    "contradicted": "a contradicted one shows the p-value of its opposite",
    "negligible": "a negligible one shows the p-value of its margin",
}


def say_verdicts(rows: Sequence[_Row]) -> None:
    """Print rows of the table `hypotheses`, then their notes and rewordings. Neighbours with one note share a line."""
    if not rows:
        return
    verdicts = {row["verdict"] for row in rows}
    remarks = "; ".join(remark for verdict, remark in _OTHER_P_VALUES.items() if verdict in verdicts)
    say(f"\nHypotheses ({remarks})" if remarks else "\nHypotheses")
    say_table(_HEADER, [_cells(row) for row in rows])
    for row in rows:
        if row["verdict"] == "negligible":
            margin = in_units(float(row["margin"]), row["metric"])
            say(f"  {row['hypothesis']}: the effect falls short of its margin, {margin}")
    for column in ("caution", "note"):
        noted = [row for row in rows if row[column]]
        for note, group in groupby(noted, key=itemgetter(column)):
            names = dict.fromkeys(row["hypothesis"] for row in group)
            say(f"  {', '.join(names)}: {note}")
    for line in dict.fromkeys(_rewording(row) for row in rows if row["addendum"]):
        say(line)


def _cells(row: _Row) -> list[str]:
    return [
        row["hypothesis"],
        row["panel"],
        formatted(row["estimate"], "+" + metric_format(row["metric"])),
        formatted(row[deciding_p_column(row["verdict"])], ".4f"),
        formatted(row["level"], "g"),
        row["families"],
        row["verdict"],
        row["standing"],
        row["evidence"],
    ]


def _rewording(row: _Row) -> str:
    registered = f'as "{row["statement"]}"' if row["statement"] else "without words"
    return f'  {row["hypothesis"]}: registered {registered}; addendum, after the data: "{row["addendum"]}"'
