"""The order of a reproduction: the audit, each panel, the verdicts, and the page for an editor."""

import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from prereg.artifacts.bundle.container import read_container
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.header.cautions import main_cautions
from prereg.artifacts.report.header.overview import Overview
from prereg.protocol.errors import UsageError
from prereg.protocol.folder import file_sha256
from prereg.protocol.ledger.storage import MemoryLedger, utc_now
from prereg.protocol.spec.reading import ReadSettings
from prereg.runner.auditing import audit_bag, check_report_path, sound, write_report
from prereg.runner.data_paths import paths_by_panel
from prereg.runner.frames import Given, as_paths
from prereg.runner.options import RunOptions
from prereg.runner.prices import Prices
from prereg.runner.progress import Watcher
from prereg.runner.read_settings import checked_settings
from prereg.runner.reproduction import survival, withheld
from prereg.runner.reproduction.grades import Reproduction
from prereg.runner.reproduction.page import page
from prereg.runner.reproduction.panel_grades import PanelOutcome, ReviewersData, reproduce_panel
from prereg.runner.reproduction.reading import Reading
from prereg.strategies.user_code.loading import UserCode


def reproduce(
    bundle: str | PathLike[str],
    *,
    data: Given = None,
    trust_code: bool = False,
    tsa_root: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    reading: Sequence[Mapping[str, object]] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    session: object = None,
    watcher: Watcher | None = None,
    **settings: str | int | Sequence[str] | None,
) -> Reproduction:
    """Run a bundle again, without cached fits.

    Args:
        bundle: A zip or a folder.
        data: Your prices and datasets, and any files that the bundle withholds. With none, prices are retrieved as its
            protocol says.
        trust_code: Whether to run the bundle's Python.
        tsa_root: The timestamp authority's root certificate, for the audit to check the stamps against.
        report: A new file, to write a page for an editor into.
        reading: How to read your files, as the entries of a protocol's `data.reading`.
        jobs: How many processes to use. All cores by default.
        scheduler: The address of a Dask cluster to use instead.
        session: An HTTP session to download with.
        watcher: Is told of progress.
        settings: One more entry of `reading`, as the keywords of `inspect`.
    """
    path = Path(bundle)
    own_settings = [checked_settings(entry) for entry in (settings, *reading)]
    check_report_path(report, path)
    options = RunOptions(jobs, scheduler, watcher or Watcher())
    audit = audit_bag(read_container(path), options.watcher, tsa_root=tsa_root)
    audited = sound(audit, str(bundle))
    bundle_sha256 = file_sha256(path) if path.is_file() else None
    if not audited.runs[-1].attempt.kind.real_prices:
        raise UsageError("This bundle is a rehearsal, so it has no real prices to reproduce.")

    with (
        as_paths(data) as given,
        tempfile.TemporaryDirectory(prefix="prereg-reproduce-", ignore_cleanup_errors=True) as scratch,
    ):
        # Panels may come from different versions, and `--data` may name any of them.
        every_panel = {name: panel for run in audited.runs for name, panel in run.protocol.panels.items()}
        by_panel = paths_by_panel(given, audited.plan.protocol.model_copy(update={"panels": every_panel}))
        contents, paths = withheld.with_withheld_files(audited, by_panel)
        sources = _sources(contents, paths, own_settings, MemoryLedger(Path(scratch), utc_now), session)
        outcomes = {}
        for name, source in sources.items():
            off_limits = (path.resolve(), *source.prices.files())
            plan = contents.panels[name].run.plan
            code = UserCode(plan.code, off_limits, trust_code and not withheld.lacked_by_code(plan))
            outcomes[name] = reproduce_panel(contents, name, source, code, options)

    found = _with_verdicts(contents, outcomes, bundle_sha256)
    if report is not None:
        files = [file for outcome in outcomes.values() for file in outcome.files]
        write_report(report, path, page(found, audited, audit, files))
    return found


def _sources(
    bundle: Bundle, paths: withheld.PathsByPanel, settings: Sequence[ReadSettings], log: MemoryLedger, session: object
) -> dict[str, ReviewersData]:
    """Each panel's access to prices. Panels that read the same files in the same way share it, and read them once."""
    shared: dict[tuple[str, tuple[ReadSettings, ...]], Prices] = {}
    sources = {}
    for name, panel in bundle.panels.items():
        reading = Reading(bundle.runs, panel.run, paths[name], settings)
        protocol = reading.applied_to(panel.run.protocol)
        key = (bundle.run_names[name], protocol.data.reading)
        prices = shared.setdefault(key, Prices(protocol, log, paths, {}, session))
        prices.check_available([name])
        sources[name] = ReviewersData(prices, reading)
    return sources


def _with_verdicts(bundle: Bundle, outcomes: Mapping[str, PanelOutcome], bundle_sha256: str | None) -> Reproduction:
    """Rule on every family with what all the panels found, and add that to their grades."""
    checks = list(survival.verdict_checks(bundle, {name: outcome.findings for name, outcome in outcomes.items()}))
    panels = [survival.with_verdicts(each.grades, bundle.panels[name].run, checks) for name, each in outcomes.items()]
    return Reproduction(
        evidence=bundle.evidence,
        panels=tuple(panels),
        cautions=tuple(main_cautions(bundle)),
        verdicts=tuple(checks),
        overview=Overview.of(bundle),
        bundle_sha256=bundle_sha256,
    )
