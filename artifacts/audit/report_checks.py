"""Checks a bundle's report, figures, README and schemas by drawing them again."""

from collections.abc import Iterator

from prereg.artifacts.audit.file_checks import is_drawn
from prereg.artifacts.audit.outcome import Doubt
from prereg.artifacts.audit.payload import Payload, required
from prereg.artifacts.audit.stored_tables import read_sheet
from prereg.artifacts.bundle.assembly import drawn_files
from prereg.artifacts.bundle.contents import Bundle, Index, table_path
from prereg.artifacts.report.quotes import misquoted
from prereg.protocol.errors import IntegrityError
from prereg.protocol.source_hash import source_sha256

_REPORT = "report.html"


def report_faults(bundle: Bundle, index: Index, payload: Payload) -> Iterator[str]:
    """Verified if the pages come out byte for byte, whichever code drew the bundle's.

    If they do not, the numbers that the report marks as a table's must still be that table's. Any other difference is
    a fault if this very code drew the bundle, and a doubt if other code did.
    """
    page = required(payload, _REPORT)
    try:
        drawn = drawn_files(bundle)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise IntegrityError(f"No report can be drawn from data/tables: {error!r:.200}") from None
    paths = drawn.keys() | {path for path in payload if is_drawn(path)}
    differing = [path for path in sorted(paths) if payload.get(path) != drawn.get(path)]
    if not differing:
        return

    # Where every panel was excluded, a page has no number to quote.
    if _REPORT in differing and any(run.strategies for run in bundle.runs):
        as_stored = {name: read_sheet(payload, table_path(name)) for name in bundle.ledger_sheets}
        yield from misquoted(page, {**as_stored, **bundle.panel_sheets})
    if index.renderer_sha256 == source_sha256():
        for path in differing:
            yield f"data/{path} is not what the tables give." if path in payload else f"data/{path} is missing."
    else:
        yield Doubt(
            "The bundle says that another version of prereg drew them, so only the report's marked numbers were "
            "compared with the tables. Trust none of its pages: read one from `prereg audit --report FILE`."
        )
