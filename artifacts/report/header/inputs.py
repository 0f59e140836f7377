"""What the first screen says of a study's inputs: when they were chosen and known, and whether all assets survive."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from prereg.analysis.assets import assets_of
from prereg.analysis.panel_run import PanelRun
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.abridging import excerpt, short_list
from prereg.artifacts.report.blocks import Fact
from prereg.artifacts.report.context import Panel, Report
from prereg.protocol.spec.data import Context

_MOST_FILES = 3
_LONGEST_FILE_NAME = 40
_LARGE_PANEL = 50
"""Among this many stocks, some are all but sure to be delisted within a few years."""
_LONGEST_HOLIDAY = timedelta(days=10)


def pinned_and_chosen(bundle: Bundle) -> Iterator[str]:
    """Give one line on which files the plan pinned and which were chosen later, or none if no file was read."""
    pinned = _pinned_hashes(bundle)
    files = [file for run in bundle.runs if run.attempt.kind.real_prices for file in _files_read(run)]
    groups = {
        "Pinned at the freeze": [name for name, sha256 in files if sha256 in pinned],
        "Not pinned at the freeze": [name for name, sha256 in files if sha256 not in pinned],
    }
    sentences = [f"{when}: {_file_names(group)}." for when, group in groups.items() if group]
    if sentences:
        yield " ".join(sentences)


def _files_read(run: PanelRun) -> Iterator[tuple[str, str]]:
    """Yield the name and hash of each file that supplied a dataset, then of each that supplied prices."""
    for dataset in run.retrieval.datasets:
        yield dataset.file, dataset.sha256
    for file in run.retrieval.files:
        yield file.name, file.sha256


def _pinned_hashes(bundle: Bundle) -> set[str]:
    """Return the hashes that were pinned before any data. A pin that an amendment added later promised nothing."""
    if not bundle.versions:
        return set()
    return set(bundle.versions[bundle.state.versions_before_data - 1].lock.pinned_prices.values())


def _file_names(names: Sequence[str]) -> str:
    return short_list([excerpt(name, _LONGEST_FILE_NAME) for name in dict.fromkeys(names)], _MOST_FILES)


def declared_dates(report: Report) -> list[Fact]:
    """Name the inputs, other than the assets' prices, whose dates the runner takes on trust."""
    return [*_dataset_lags(report), *_context_lags(report), *_membership_tables(report)]


def _dataset_lags(report: Report) -> Iterator[Fact]:
    """Say when the protocol declares each dataset to be known."""
    datasets = [each for run in report.bundle.runs for each in run.protocol.datasets.items()]
    lags = dict.fromkeys(f"{name} is known {dataset.available}" for name, dataset in datasets)
    if lags:
        yield Fact("Datasets", f"As declared, {'; '.join(lags)}. The runner cannot check that those dates are true.")


def _context_lags(report: Report) -> Iterator[Fact]:
    """Name the pinned context series, which can hold whatever a dataset can. Any others were "chosen later"."""
    pinned = _pinned_hashes(report.bundle)
    lags = dict.fromkeys(
        f"{name} (lag_sessions {context.lag_sessions})"
        for run in report.bundle.runs
        if run.retrieval.files and all(file.sha256 in pinned for file in run.retrieval.files)
        for name, context in _untraded_context(run).items()
    )
    if lags:
        yield Fact(
            "Context series",
            f"The author's files supply {short_list(list(lags))}. The runner cannot check that each value was known "
            "by then.",
        )


def _untraded_context(run: PanelRun) -> dict[str, Context]:
    panel = run.protocol.panels[run.name]
    return {name: context for name, context in panel.context.items() if context.symbol not in panel.listed_symbols}


def _membership_tables(report: Report) -> Iterator[Fact]:
    """Name the membership tables. One that lists each month's winners would do a strategy's work for it."""
    panels = [run.protocol.panels[run.name] for run in report.bundle.runs]
    files = [panel.membership.file for panel in panels if panel.membership]
    if files:
        yield Fact(
            "Membership",
            f"The universe follows {_file_names(files)}. The runner cannot check that each change was known on its "
            "date.",
        )


def unpinned_signals(report: Report) -> Iterator[Fact]:
    """Name the inputs that are not traded and were not pinned. Their files could have been made to hold anything."""
    if not report.kind.real_prices:
        return
    pinned = _pinned_hashes(report.bundle)
    names = dict.fromkeys(name for run in report.bundle.runs for name in _unpinned_signals(run, pinned))
    if names:
        yield Fact(
            "Chosen later",
            f"The freeze did not fix the values of {short_list(list(names))}. They could have been chosen with the "
            "returns in view.",
        )


def _unpinned_signals(run: PanelRun, pinned: set[str]) -> Iterator[str]:
    for dataset in run.retrieval.datasets:
        if dataset.sha256 not in pinned:
            yield f"the dataset {dataset.name}"
    if any(file.sha256 not in pinned for file in run.retrieval.files):
        for name in _untraded_context(run):
            yield f"the context series {name}"


def survivors_only(report: Report) -> Iterator[Fact]:
    """Name the large panels in which every asset has prices to the end."""
    panels = []
    for panel in report.panels:
        assets = _assets_if_all_survive(panel)
        if assets >= _LARGE_PANEL:
            panels.append(f"{panel.name} ({assets:,} assets)")
    if panels:
        yield Fact(
            "Survivors only",
            f"No asset ever leaves the prices of {short_list(panels)}. If those that failed or were taken over were "
            "left out, the results have survivorship bias.",
        )


def _assets_if_all_survive(panel: Panel) -> int:
    """Count the assets that have prices in the evaluation window. Return 0 if any ends early, or if it cannot matter.

    It cannot matter if the prices are simulated, or if the assets were chosen before every evaluated session.
    """
    is_retrospective = any(row.value("retrospective_sessions") for row in panel.rows("panels", status="run"))
    if not is_retrospective or not panel.run.has_market_prices:
        return 0
    symbols = set(assets_of(panel.run, panel.notes))
    last_prices = [series.last for series in panel.notes.series if series.symbol in symbols and series.last]
    in_window = [last for last in last_prices if last >= panel.protocol.data.evaluation_start]
    if not in_window or max(in_window) - min(in_window) > _LONGEST_HOLIDAY:
        return 0
    return len(in_window)
