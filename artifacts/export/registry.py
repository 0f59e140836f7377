"""A frozen plan as Markdown, under the questions that OSF and AsPredicted ask."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel

from prereg.protocol.folder import LOCK, PROSE, PROTOCOL, sha256
from prereg.protocol.ledger.events import Amendment, Stamp
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.spec.document import Protocol

_SIDES = {"greater": "is greater than", "less": "is less than", "two_sided": "differs from"}
_COLLECTED = {
    "before data": "The study's ledger shows that no price has been read.",
    "after data": "**Prices have already been read**, and the study's ledger shows no result.",
    "after results": "**Results have already been seen**, so this document is not a preregistration of them.",
}


def registry_document(history: StudyState, versions: Sequence[FrozenVersion]) -> bytes:
    """The latest version. It holds no result, and says so if there already is one."""
    version = versions[-1]
    protocol = Plan.of(version.files).protocol
    sections = {
        "Have any data been collected for this study already?": _collected(history, protocol),
        "Hypotheses": _hypotheses(protocol),
        "Data and sample size": _data(protocol),
        "Variables and conditions": _conditions(protocol),
        "Analyses": _analyses(protocol),
        "Outliers and exclusions": _exclusions(protocol),
        "Amendments": _amendments(history),
        "Hashes": _hashes(history, version),
        f"The plan in prose ({PROSE})": [_fenced(version.files[PROSE], "markdown")],
        f"The binding plan ({PROTOCOL})": [_fenced(version.files[PROTOCOL], "json")],
    }
    blocks = [
        f"# {_text(protocol.title)}",
        f"Version {version.lock.version}, frozen at {version.lock.time.isoformat()} by its author's clock. "
        f"The protocol's SHA-256 is `{version.lock.protocol_sha256}`.",
    ]
    for heading, body in sections.items():
        blocks += [f"## {heading}", *body]
    return "\n\n".join(blocks).encode(errors="replace") + b"\n"


def _text(words: str) -> str:
    """On one line, with nothing that Markdown or HTML would act on."""
    line = "".join(char for char in " ".join(words.split()) if char.isprintable())
    return re.sub(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(content: bytes, language: str) -> str:
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").rstrip("\n")
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def _code(value: object) -> str:
    """A part of the protocol, as JSON."""
    text = json.dumps(value, default=lambda part: BaseModel.model_dump(part, mode="json", exclude_defaults=True))
    return f"{_fence(text, 1)}{text}{_fence(text, 1)}"


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _collected(history: StudyState, protocol: Protocol) -> Iterator[str]:
    data, frozen = protocol.data, history.last_substantive_freeze.date()
    yield _COLLECTED[history.timing]
    if data.source.kind == "random_walk":
        yield "The prices are simulated from a frozen seed."
    elif data.end <= frozen:
        yield f"Every session is retrospective: the window had ended by the last substantive freeze, on {frozen}."
    elif data.evaluation_start > frozen:
        yield f"Every evaluated session is prospective: it comes after the last substantive freeze, on {frozen}."
    else:
        yield f"Sessions after the last substantive freeze, on {frozen}, are prospective; the others are retrospective."
    yield f"Already seen: {_text(protocol.disclosure.already_seen)}"
    yield f"Trials before the freeze: {protocol.disclosure.prior_trials}. Trials in the ledger: {history.trials()}."


def _hypotheses(protocol: Protocol) -> Iterator[str]:
    if not protocol.hypotheses:
        yield "None is registered. The study estimates sizes."
    for name, family in protocol.families.items():
        yield f"Family `{name}`, with its family-wise error rate held to {family.level:g} by `{family.method}`:"
        yield _bullets(
            f"`{member}`: on `{h.panel}`, the `{h.metric}` of `{h.subject}` {_SIDES[h.side]} "
            f"{'its reference' if h.against is None else f'`{h.against}`'}, by the `{h.test}` test. "
            f"{_text(h.statement or '')}".rstrip()
            for member, h in protocol.hypotheses.items()
            if h.family == name
        )


def _data(protocol: Protocol) -> Iterator[str]:
    data = protocol.data
    yield (
        f"Daily prices from {_code(data.source)}, read from {data.start} to {data.end}. Returns count from "
        f"{data.evaluation_start}. These dates fix the sample size, and the study cannot be run before they end."
    )
    yield _bullets(f"Panel `{name}`: {_code(panel)}" for name, panel in protocol.panels.items())
    yield f"Publication rights: {_text(data.publication_rights)}"


def _conditions(protocol: Protocol) -> Iterator[str]:
    yield f"Each strategy's daily net return is measured, with decisions on the schedule {_code(protocol.schedule)}."
    yield _bullets(f"Strategy `{name}`: {_code(strategy)}" for name, strategy in protocol.strategies.items())
    yield f"The baseline trades under {_code(protocol.execution)}."
    if others := [f"`{variant.name}`" for variant in protocol.variants[1:]]:
        yield f"Each of these variants changes one convention: {', '.join(others)}."


def _analyses(protocol: Protocol) -> Iterator[str]:
    rules = protocol.uncertainty
    yield (
        f"Annual return and Sharpe ratio get intervals from {rules.draws:,} draws of a circular block bootstrap, with "
        f"blocks of {rules.block_sessions} sessions and seed {rules.seed}. Every registered test is reported. "
        "A panel's first finished run binds."
    )
    further = {"scoring": protocol.scoring, "predictive_ability": protocol.predictive_ability}
    if listed := [f"`{name}`: {_code(part)}" for name, part in (*further.items(), *protocol.controls.items()) if part]:
        yield _bullets(listed)


def _exclusions(protocol: Protocol) -> Iterator[str]:
    data = protocol.data
    yield (
        f"Prices are aligned by the rule `{data.alignment}`. A panel with fewer than {data.minimum_history_sessions} "
        f"rows of history is excluded. Suspect prices are treated as follows: {_code(data.flags)}."
    )


def _amendments(history: StudyState) -> Iterator[str]:
    changes = [
        f"{d.time:%Y-%m-%d}, {d.kind} {d.timing}: {_text(d.what)}: {_text(d.before)} to {_text(d.after)}. "
        f"Reason: {_text(d.reason)}"
        for d in history.deviations()
        if d.kind in ("amendment", "clarification")
    ]
    amended = any(isinstance(entry.event, Amendment) for entry in history.ledger.entries)
    yield _bullets(changes) if amended else "None."


def _hashes(history: StudyState, version: FrozenVersion) -> Iterator[str]:
    lock, entries = version.lock, history.ledger.entries
    digests = {**lock.files, **lock.pinned_prices, LOCK: sha256(version.lock_content)}
    yield _fenced("".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode(), "text")
    yield f"Entry {len(entries)} of the ledger, its latest, has the hash `{history.ledger.head}`."
    yield f"Timestamps in the ledger: {sum(isinstance(entry.event, Stamp) for entry in entries)}."
    yield f"Software: {_text(', '.join(f'{name} {number}' for name, number in lock.versions.items()))}."
    yield f"To check a copy of the plan: `prereg verify {PROTOCOL} --sha256 {lock.protocol_sha256}`"
