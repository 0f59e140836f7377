"""Finds, among a study's rehearsals, the power that was computed for a given plan."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path

from prereg.artifacts.bundle.bag import MANIFEST
from prereg.protocol.changes import file_changes
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import RUNS, read_if_present, sha256
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.power import RehearsedMarket, RehearsedPower
from prereg.protocol.run_kinds import REHEARSAL

_STUDY = "data/study"
_TABLE = "data/tables/detectable_effects.csv"


def rehearsed_power(folder: Path, files: Mapping[str, bytes], last: FrozenVersion | None) -> tuple[RehearsedPower, ...]:
    """Return each hypothesis's power, from the latest rehearsal whose plan differs from `files` in words at most.

    Args:
        folder: The study.
        files: The plan's.
        last: The version that is being amended. If only words change, its figures stand where no rehearsal is found.
    """
    by_hypothesis = {}
    if last and _is_same_design(last.files, files):
        by_hypothesis = {each.hypothesis: each for each in last.lock.power}
    for bundle in sorted((folder / RUNS).glob(f"{REHEARSAL.name}-*"), key=_order_of):
        rehearsed = {name: read_if_present(bundle / _STUDY / name) or b"" for name in files}
        if _is_same_design(rehearsed, files):
            by_hypothesis |= {each.hypothesis: each for each in _read_power(bundle)}
    return tuple(by_hypothesis.values())


def _order_of(bundle: Path) -> tuple[str, int, str]:
    """A rehearsal's name ends in its time, and then in its number among those of the same second."""
    time, _, number = bundle.name.rpartition("-")
    return time, len(number), number


def _is_same_design(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> bool:
    return not any(change.substantive for change in file_changes(before, after))


def _read_power(bundle: Path) -> Iterator[RehearsedPower]:
    """Yield the hypotheses' rows of a rehearsal's table. One that counts no markets is an earlier release's."""
    content = read_if_present(bundle / _TABLE) or b""
    manifest = read_if_present(bundle / MANIFEST) or b""
    is_expected = content or _TABLE.encode() in manifest
    if is_expected and f"{sha256(content)}  {_TABLE}".encode() not in manifest:
        raise _damaged(bundle)
    try:
        for row in csv.DictReader(io.StringIO(content.decode())):
            if row["kind"] == "hypothesis" and "markets" in row:
                cells = {column: cell or None for column, cell in row.items()}
                market = RehearsedMarket.model_validate(
                    {key: cells[key] for key in RehearsedMarket.model_fields}, strict=False
                )
                known = {"hypothesis": row["name"], "rehearsal": bundle.name, "market": market}
                figures = {key: cells[key] for key in RehearsedPower.model_fields.keys() - known.keys()}
                yield RehearsedPower.model_validate(known | figures, strict=False)
    except (KeyError, ValueError, csv.Error):
        raise _damaged(bundle) from None


def _damaged(bundle: Path) -> IntegrityError:
    fault = f"{RUNS}/{bundle.name}/{_TABLE} is damaged."
    return IntegrityError(fault, "Delete that rehearsal's folder, and rehearse again.")
