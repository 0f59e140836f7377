"""Today's method versions, and what they mean for a record that an earlier release made.

Where a record's version of a method is today's, its results are recomputed, and a difference is a fault. Where the
version is earlier, a difference shows nothing: the claim is not established, and only that release can check it.
"""

from collections.abc import Iterable

from prereg import engines
from prereg.analysis import FILES_VERSION
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables.catalog import DESCRIPTIONS
from prereg.analysis.tests.registry import TESTS
from prereg.marketdata import ALIGNMENT_VERSION, DATASETS_VERSION
from prereg.protocol.changes import CHANGES_VERSION
from prereg.protocol.digests import DIGESTS_VERSION
from prereg.protocol.errors import IntegrityError
from prereg.protocol.ledger.attempts import LABELS_VERSION
from prereg.protocol.ledger.bindings import reader_of
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.migration import PROTOCOL_FORMAT
from prereg.protocol.releases import RELEASES, Methods, release_with
from prereg.protocol.spec.learning import BarrierLabel
from prereg.protocol.spec.sources import SOURCES
from prereg.protocol.spec.strategies import label_of
from prereg.protocol.validation import rules
from prereg.strategies import DECISIONS_VERSION

ALIGNMENT = "step.alignment"
DATASETS = "step.datasets"
DECISIONS = "step.decisions"
PROTOCOL = "record.protocol"
VALIDATION = "record.validation"
DIGESTS = "record.digests"
CHANGES = "record.changes"
LABELS = "record.labels"
FILES = "record.files"


def current_methods() -> dict[str, int]:
    """The version of every method in this release, by name. Each is declared beside the code that it describes."""
    return {
        **{f"table.{name}": table.version for name, table in DESCRIPTIONS.items()},
        **{f"test.{name}": test.version for name, test in TESTS.items()},
        **{f"engine.{name}": version for name, version in engines.METHOD_VERSIONS.items()},
        **{f"reader.{kind}": source.method_version for kind, source in SOURCES.items()},
        ALIGNMENT: ALIGNMENT_VERSION,
        DATASETS: DATASETS_VERSION,
        DECISIONS: DECISIONS_VERSION,
        PROTOCOL: PROTOCOL_FORMAT,
        VALIDATION: rules.latest_version(),
        DIGESTS: DIGESTS_VERSION,
        CHANGES: CHANGES_VERSION,
        LABELS: LABELS_VERSION,
        FILES: FILES_VERSION,
    }


def is_known(methods: Methods) -> bool:
    """Whether these are the versions of this release, or of an earlier one."""
    return methods == current_methods() or methods in RELEASES.values()


def refuse_unknown_release(state: StudyState) -> None:
    """Refuse to add to a ledger that a later release or an altered copy of prereg wrote to. It would fail its audit."""
    today = current_methods()
    if any(version > today.get(name, version) for name, version in state.latest_methods.items()):
        fault = "A later release of prereg has written to this study."
        raise IntegrityError(fault, "Upgrade prereg.")
    if not is_known(state.latest_methods):
        fault = "This study was last written to by a copy of prereg whose methods are those of no release."
        raise IntegrityError(fault, "Go on with that copy.")


class MadeBy:
    """The release that made a record, told by the method versions that the record names."""

    def __init__(self, methods: Methods) -> None:
        self.methods = methods
        self._today = current_methods()
        self.release = None if methods == self._today else release_with(methods)
        """The earlier release. None for today's, and for versions that no release had, which excuse nothing."""

    def had(self, method: str) -> bool:
        """Whether the method existed in that release."""
        return method in (self.methods if self.release else self._today)

    def changed(self, methods: Iterable[str]) -> list[str]:
        """Those of the methods that it had, and that have since been changed or removed."""
        if self.release is None:
            return []
        return [name for name in methods if name in self.methods and self.methods[name] != self._today.get(name)]

    def excuse(self, methods: Iterable[str]) -> str | None:
        """Why a result that rests on these methods may differ from today's. None if none of them has changed."""
        changed = ", ".join(f"{name}, version {self.methods[name]}" for name in self.changed(methods))
        if not changed:
            return None
        return f"It was made by an earlier method ({changed}); prereg {self.release} can check it."


def engines_used(run: PanelRun) -> list[str]:
    """The engines behind a panel's accounts. Buy-and-hold always goes through the event engine."""
    used = ["engine.event"]
    if any(variant.vectorized for variant in run.protocol.variants):
        used.append("engine.vectorized")
    if any(isinstance(label_of(run.protocol.strategies[name]), BarrierLabel) for name in run.strategies):
        used.append("engine.trades")
    return used


def methods_behind_prices(run: PanelRun) -> list[str]:
    """The methods that turn a source's data into a panel."""
    reader = reader_of(run.retrieval)
    used = [reader, ALIGNMENT] if reader else [ALIGNMENT]
    if run.retrieval.datasets:
        used.append(DATASETS)
    return used


def methods_used(run: PanelRun, tables: Iterable[str]) -> tuple[str, ...]:
    """Every method behind a panel's result, given the tables in which it has rows."""
    used = methods_behind_prices(run)
    if run.strategies:
        used += [DECISIONS, *engines_used(run)]
    used += [f"test.{hypothesis.test}" for hypothesis in run.protocol.hypotheses_on(run.name).values()]
    used += [f"table.{name}" for name in tables]
    return tuple(sorted(set(used)))
