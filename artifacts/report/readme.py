"""Writes a bundle's README, which tells an auditor or a journal's data editor how to check and rerun the study.

The author's words appear only inside code spans, and never in a command or a table. Each private function that yields
text gives the lines of one part of the file.
"""

from collections.abc import Iterator

from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables.catalog import DESCRIPTIONS
from prereg.artifacts.bundle.contents import ENVIRONMENT, Bundle
from prereg.artifacts.export.markdown import code_span, code_spans
from prereg.artifacts.export.withholding import Sources
from prereg.artifacts.report.abridging import short_list
from prereg.artifacts.report.cells import UNDEFINED
from prereg.artifacts.report.context import attempts_in, cached_fits, cached_tapes
from prereg.artifacts.report.header.cautions import main_cautions
from prereg.artifacts.report.wording import LIMITS, count, price_source, utc_time
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.lock import RUNNER, is_data_file

_MOST_FILES = 20
_MOST_SYMBOLS = 50
_ON_SIMULATED_PRICES = """## Run it on simulated prices

`data/study` is a working study folder. This needs no prices and no network, and runs the whole pipeline. The numbers
are labelled `rehearsal`, and will not match the tables. Work in a copy: a new file in the bundle fails its audit.

```sh
cp -R data/study ../study-copy
prereg rehearse --study ../study-copy
```
"""


def readme(bundle: Bundle, figure_count: int) -> str:
    """Return the README as Markdown."""
    parts = [
        _about(bundle),
        _data_availability(bundle),
        _environment(bundle),
        _commands(bundle),
        _contents(bundle, figure_count),
        _limits(),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts) + "\n"


def _about(bundle: Bundle) -> Iterator[str]:
    yield "# Replication package\n"
    yield f"- Study: {code_span(bundle.plan.protocol.title)}"
    yield f"- Evidence: **{bundle.evidence}**. {bundle.evidence_meaning}"
    for caution in main_cautions(bundle):
        yield f"- **Caution**: {code_span(caution)}"
    yield f"- Protocol SHA-256: `{bundle.plan.protocol_sha256}`"
    if bundle.versions:
        yield f"- Frozen: {utc_time(bundle.versions[0].lock.time)}, by the author's clock"
        yield f"- Frozen versions: {len(bundle.versions)}"
    if "deviations" in bundle.sheets:
        yield f"- Deviations: {len(bundle.sheets['deviations'].rows) or 'none'}"
    else:
        yield f"- Deviations: {UNDEFINED}"
    if bundle.pending:
        yield f"- Pending, with no finished run: {', '.join(map(code_span, bundle.pending))}"
    yield "\nOpen `report.html` for the results. It needs no network. Paths are inside `data/`, except in commands."


def _data_availability(bundle: Bundle) -> Iterator[str]:
    yield "## Data availability\n"
    yield from _frozen_data(bundle)
    if bundle.daily_series:
        yield (
            "It does hold daily portfolio returns and target weights, which together can "
            "give away a provider's asset returns. To publish the results, use what `prereg export` writes."
        )
    else:
        yield (
            "Daily series are left out, so an audit cannot recompute the tables from "
            'it, and is headed "partly checked". Reproduce it, or ask the author for an export made with '
            "`--for-auditor`."
        )
    if bundle.withheld:
        yield (
            f"\nWithheld: {_file_list(bundle.withheld_names)}. `bundle.json` gives their hashes, and their paths in "
            "`study/`. Give your copies to `prereg reproduce` with `--data`. The commands that work in a copy of "
            "`study/` may need them put back there first."
        )
    for run in bundle.runs:
        yield from _panel_prices(run)


def _frozen_data(bundle: Bundle) -> Iterator[str]:
    """Say that there are no prices only if no frozen file could hold any."""
    sources = Sources.of(bundle)
    held = [file for file in bundle.frozen_files if file.content is not None]
    supplied = sorted({file.name for file in held if file in sources})
    declared = sorted({file.name for file in held if is_data_file(file.name)})
    if supplied:
        yield (
            f"**Do not share this folder.** It holds {_file_list(supplied)}, with the content or the name of a file of "
            "prices or a dataset. No export holds that."
        )
    elif declared:
        yield f"The package holds the author's data files {_file_list(declared)}, and none of the run's price files."
    else:
        yield "The package holds no prices."


def _file_list(names: list[str]) -> str:
    return code_spans(names, _MOST_FILES)


def _panel_prices(run: PanelRun) -> Iterator[str]:
    retrieval = run.retrieval
    data = run.protocol.data
    symbols = [code_span(symbol) for symbol in run.protocol.panels[run.name].listed_symbols]
    yield f"\n### Panel {code_span(run.name)}\n"
    yield f"- Source: {price_source(retrieval)}"
    yield f"- Read: {utc_time(run.attempt.retrieval_times[run.name])}, for {data.start} to {data.end}"
    if symbols:
        yield f"- {count(len(symbols), 'symbol')}: {short_list(symbols, _MOST_SYMBOLS)}"
    else:
        yield "- Symbols: every asset in the files. `tables/data_coverage.csv` lists them"
    for key, value in sorted(retrieval.provider.items()):
        yield f"- Provider, {code_span(key)}: {code_span(value)}"
    for file in retrieval.files[:_MOST_FILES]:
        yield f"- File {code_span(file.name)}: `{file.sha256}`"
    if len(retrieval.files) > _MOST_FILES:
        yield f"- `provenance.json` lists all {len(retrieval.files):,} files"
    yield f"- SHA-256 of the canonical closes: `{retrieval.input_sha256}`"
    yield f"- Publication rights, in the author's words: {code_span(data.publication_rights)}"


def _environment(bundle: Bundle) -> Iterator[str]:
    latest = bundle.panels[bundle.runs[-1].name]
    first_line = latest.files[ENVIRONMENT].decode(errors="replace").partition("\n")[0]
    system = code_span(first_line.removeprefix("# "))
    runner = code_span(f"{RUNNER} {latest.versions.get(RUNNER, '')}")
    yield "## Environment and run time\n"
    yield f"It ran under {system}, with {runner}. `environment.txt` pins every"
    yield f"library. Install `{RUNNER}` from its repository: the package named `prereg` on PyPI is unrelated.\n"
    for run_id, attempt in attempts_in(bundle).items():
        line = f"- Run `{run_id}` took {_duration(attempt)}, from its start to its result in the ledger."
        cached = {"cached fit": cached_fits(attempt), "cached tape": cached_tapes(attempt)}
        reused = " and ".join(count(number, noun) for noun, number in cached.items() if number)
        if reused:
            line += f" It reused {reused}, so a reproduction will take longer."
        yield line
    yield "\nThe ledger does not record the hardware or the number of workers."


def _duration(attempt: Attempt) -> str:
    end_time = attempt.end_time or attempt.time
    seconds = round((end_time - attempt.time).total_seconds())
    if seconds < 1:
        return "under a second"
    if seconds < 120:
        return count(seconds, "second")
    return f"{seconds / 60:,.0f} minutes"


def _commands(bundle: Bundle) -> Iterator[str]:
    yield "## Check it\n"
    yield "Run these in the folder that holds `bagit.txt`. The audit needs nothing else, and runs no code from here.\n"
    yield "```sh\nsha256sum -c --quiet manifest-sha256.txt\nprereg audit .\n```\n"
    yield 'An audit that could not recompute the results is headed "partly checked". That happens if the daily series'
    yield "are left out, or if your release of `prereg` computes a table by another method.\n"
    if _has_author_code(bundle):
        yield "The commands below run the author's Python, which can do anything that you can. Read it first.\n"
    if bundle.runs[-1].attempt.kind.real_prices:
        yield from _reproduce(bundle)
    yield _ON_SIMULATED_PRICES
    yield from _remake_tables(bundle)


def _has_author_code(bundle: Bundle) -> bool:
    return any(list(run.protocol.user_functions()) for run in bundle.runs)


def _read_price_files(bundle: Bundle) -> bool:
    """Return whether any prices came from the author's files, so that a reader must supply their own."""
    return any(run.retrieval.files or run.retrieval.datasets for run in bundle.runs)


def _reproduce(bundle: Bundle) -> Iterator[str]:
    yield "## Reproduce it\n"
    yield "This reruns every strategy from prices, without cached fits, and grades the match."
    command = "prereg reproduce ."
    if _read_price_files(bundle):
        yield "Put your own price file or folder in place of `PRICES`; `--data` may be repeated."
        if any(run.retrieval.datasets for run in bundle.runs):
            yield "Give each dataset's file in the same way, under the name that the protocol gives it."
        command += " --data PRICES"
    elif any(run.has_market_prices for run in bundle.runs):
        yield "It downloads the prices afresh. Their last digits will differ, and the grading allows for that."
    if _has_author_code(bundle):
        command += " --trust-code"
    yield f"\n```sh\n{command}\n```\n"


def _remake_tables(bundle: Bundle) -> Iterator[str]:
    kind = bundle.runs[-1].attempt.kind
    command = f"prereg {kind.command}"
    yield "## Make the tables again\n"
    if kind.changes_settings:
        yield f"`{command}` made them all, from `explored-protocol.json`. `prereg reproduce` runs that again."
        return
    if not kind.real_prices:
        yield f"`{command}` made them all. The same options give the same simulated prices."
        return
    if not kind.needs_freeze:
        yield f"`{command} --bundle` made them all, on the development window. `prereg reproduce` runs that again."
        return
    if kind.to_date:
        yield f"`{command}` made them all, through {bundle.plan.protocol.data.end}. `prereg reproduce` runs that again."
        return
    command += " --study ../study-copy"
    if _read_price_files(bundle):
        command += " --data PRICES"
    yield "One command writes every table and figure, to a new folder in the copy's `runs/`.\n"
    yield f"```sh\n{command}\n```"
    if any(run.attempt.version != len(bundle.versions) for run in bundle.runs):
        yield "\nThat runs the latest version of the plan. `prereg reproduce` runs each panel's own version."


def _contents(bundle: Bundle, figure_count: int) -> Iterator[str]:
    command = bundle.runs[-1].attempt.kind.command
    yield "| Table | Rows | Command | What it holds |\n|---|---:|---|---|"
    for name, sheet in sorted(bundle.sheets.items()):
        about = DESCRIPTIONS[name].about if name in DESCRIPTIONS else "This release of `prereg` does not know it."
        yield f"| `tables/{name}.csv` | {len(sheet.rows):,} | `prereg {command}` | {about} |"

    yield "\n## Other files\n\n| Path | What it holds |\n|---|---|"
    if figure_count:
        yield f"| `figures/` | The report's {count(figure_count, 'figure')} as SVG, drawn from the tables. |"
    yield "| `study/` | The protocol, prose, code and ledger, with the lock and every frozen version if any. |"
    if bundle.daily_series:
        yield "| `panels/` | Each panel's notes and target tapes, and its daily series. |"
    else:
        yield "| `panels/` | Each panel's notes and target tapes. |"
    yield "| `provenance.json` | Where each panel's prices came from, and on what terms. |"
    yield "| `schemas/` | The JSON Schemas of the stored formats. |"


def _limits() -> Iterator[str]:
    yield "## What this does not prove\n"
    for limit in LIMITS:
        yield f"- **{limit.claim}** {limit.reason}"
