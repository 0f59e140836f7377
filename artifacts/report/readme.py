"""A bundle's README, for an auditor or a journal's data editor.

The author's words appear only inside code spans, and never in a command or a table.
"""

import re
from collections.abc import Iterator, Sequence

from prereg.analysis.tables import study
from prereg.analysis.tables.catalog import TABLES
from prereg.artifacts.bundle.contents import ENVIRONMENT, Bundle
from prereg.artifacts.report.wording import EVIDENCE, LIMITS, ORIGINS, count, moment, some
from prereg.protocol.ledger.events import Result
from prereg.protocol.lock import RUNNER

_MOST_FILES = 20
_ON_SIMULATED_PRICES = """## Run it on simulated prices

`data/study` is a working study folder. This needs no prices and no network, and runs the whole pipeline. The numbers
are labelled `rehearsal`, and will not match the tables. Work in a copy: a new file in the bundle fails its audit.

```sh
cp -R data/study ../study-copy
prereg rehearse --study ../study-copy
```
"""


def readme(bundle: Bundle, figures: Sequence[str]) -> str:
    """The whole file."""
    parts = [
        _about(bundle),
        _availability(bundle),
        _environment(bundle),
        _commands(bundle),
        _contents(bundle, figures),
        ["## What this does not prove\n", *(f"- **{claim}** {why}" for claim, why in LIMITS)],
    ]
    return "\n\n".join("\n".join(part) for part in parts) + "\n"


def _literal(text: str) -> str:
    """Anyone's text as a code span, in which Markdown and HTML mean nothing."""
    line = re.sub(r"[\s\x85\u2028\u2029]+", " ", text, flags=re.ASCII).strip(" ") or "(blank)"
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"


def _about(bundle: Bundle) -> Iterator[str]:
    yield "# Replication package\n"
    yield f"- Study: {_literal(bundle.plan.protocol.title)}"
    yield f"- Evidence: **{bundle.evidence}**. {EVIDENCE[bundle.evidence]}"
    yield f"- Protocol SHA-256: `{bundle.plan.protocol_sha256}`"
    if bundle.versions:
        yield f"- Frozen: {moment(bundle.versions[0].lock.time)}, by the author's clock"
        yield f"- Frozen versions: {len(bundle.versions)}"
    yield f"- Deviations: {len(bundle.sheets[study.DEVIATIONS].rows) or 'none'}"
    if bundle.pending:
        yield f"- Pending, with no finished run: {', '.join(map(_literal, bundle.pending))}"
    yield "\nOpen `report.html` for the results. It needs no network. Paths are inside `data/`, except in commands."


def _availability(bundle: Bundle) -> Iterator[str]:
    yield "## Data availability\n"
    yield "The package holds no prices. " + (
        "It does hold daily portfolio returns and target weights, which together can give away a provider's asset "
        "returns. To publish the results, use what `prereg export` writes."
        if bundle.daily_series
        else "Daily series are left out too, so an audit cannot recompute the tables from it. Reproduce it, or ask the "
        "author for an export made with `--for-auditor`."
    )
    for run in bundle.runs:
        retrieval, rules, symbols = run.retrieval, run.protocol.data, run.protocol.panels[run.name].symbols
        yield f"\n### Panel {_literal(run.name)}\n"
        yield f"- Source: {ORIGINS[retrieval.origin]}" + ", in place of the registered source" * retrieval.stand_in
        yield f"- Read: {moment(run.attempt.retrieval_times[run.name])}, for {rules.start} to {rules.end}"
        yield f"- {count(len(symbols), 'symbol')}: {some([_literal(symbol) for symbol in symbols], 50)}"
        yield from (
            f"- Provider, {_literal(key)}: {_literal(value)}" for key, value in sorted(retrieval.provider.items())
        )
        yield from (f"- File {_literal(file.name)}: `{file.sha256}`" for file in retrieval.files[:_MOST_FILES])
        if retrieval.files[_MOST_FILES:]:
            yield f"- `provenance.json` lists all {len(retrieval.files):,} files"
        yield f"- SHA-256 of the canonical closes: `{retrieval.input_sha256}`"
        yield f"- Publication rights, in the author's words: {_literal(rules.publication_rights)}"


def _environment(bundle: Bundle) -> Iterator[str]:
    latest = bundle.panels[bundle.runs[-1].name]
    system = latest.files[ENVIRONMENT].decode(errors="replace").partition("\n")[0]
    runner = f"{RUNNER} {latest.versions.get(RUNNER, '')}"
    yield "## Environment and run time\n"
    yield f"It ran under {_literal(system.removeprefix('# '))}, with {_literal(runner)}. `environment.txt` pins every"
    yield f"library. Install `{RUNNER}` from its repository: the package named `prereg` on PyPI is unrelated.\n"
    for attempt in {run.attempt.start.run: run.attempt for run in bundle.runs}.values():
        seconds = round(((attempt.end_time or attempt.time) - attempt.time).total_seconds())
        took = (
            "under a second"
            if seconds < 1
            else count(seconds, "second")
            if seconds < 120
            else f"{seconds / 60:,.0f} minutes"
        )
        cached = attempt.end.cached_fits if isinstance(attempt.end, Result) else 0
        reused = f" It reused {count(cached, 'cached fit')}, so a reproduction will take longer." * bool(cached)
        yield f"- Run `{attempt.start.run}` took {took}, from its start to its result in the ledger.{reused}"
    yield "\nThe ledger does not record the hardware or the number of workers."


def _commands(bundle: Bundle) -> Iterator[str]:
    origins, kind = {run.retrieval.origin for run in bundle.runs}, bundle.runs[-1].attempt.start.kind
    code = any(True for run in bundle.runs for _ in run.protocol.user_functions())
    prices = " --data PRICES" * ("files" in origins)
    yield "## Check it\n"
    yield "Run these in the folder that holds `bagit.txt`. The audit needs nothing else, and runs no code from here.\n"
    yield "```sh\nsha256sum -c --quiet manifest-sha256.txt\nprereg audit .\n```\n"
    if code:
        yield "The commands below run the author's Python, which can do anything that you can. Read it first.\n"
    if kind != "rehearsal":
        yield "## Reproduce it\n"
        yield "This reruns every strategy from prices, without cached fits, and grades the match."
        if prices:
            yield "Put your own price file or folder in place of `PRICES`; `--data` may be repeated."
        elif origins != {"random_walk"}:
            yield "It downloads the prices afresh. Their last digits will differ, and the grading allows for that."
        yield f"\n```sh\nprereg reproduce .{prices}{' --trust-code' * code}\n```\n"
    yield _ON_SIMULATED_PRICES
    yield "## Make the tables again\n"
    if kind == "start":
        yield "One command writes every table and figure, to a new folder in the copy's `runs/`.\n"
        yield f"```sh\nprereg run --study ../study-copy{prices}\n```"
        if any(run.attempt.version != len(bundle.versions) for run in bundle.runs):
            yield "\nThat runs the latest version of the plan. `prereg reproduce` runs each panel's own version."
    elif kind == "exploration":
        yield "`prereg explore` made them all, from `explored-protocol.json`. `prereg reproduce` runs that again."
    else:
        yield "`prereg rehearse` made them all. The same options give the same simulated prices."


def _contents(bundle: Bundle, figures: Sequence[str]) -> Iterator[str]:
    command = {"start": "run", "exploration": "explore", "rehearsal": "rehearse"}[bundle.runs[-1].attempt.start.kind]
    yield "| Table | Rows | Command | What it holds |\n|---|---:|---|---|"
    for name, sheet in sorted(bundle.sheets.items()):
        about = study.ABOUT[name] if name in study.ABOUT else TABLES[name].about
        yield f"| `tables/{name}.csv` | {len(sheet.rows):,} | `prereg {command}` | {about} |"
    yield "\n## Other files\n\n| Path | What it holds |\n|---|---|"
    if figures:
        yield f"| `figures/` | The report's {count(len(figures), 'figure')} as SVG, drawn from the tables. |"
    yield "| `study/` | The protocol, prose, code and ledger, with the lock and every frozen version if any. |"
    yield f"| `panels/` | Each panel's notes and target tapes{', and its daily series' * bundle.daily_series}. |"
    yield "| `provenance.json` | Where each panel's prices came from, and on what terms. |"
    yield "| `schemas/` | The JSON Schemas of the stored formats. |"
