"""The card that says what was promised: the plan as it stood before any data."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report import cost_wording
from prereg.artifacts.report.abridging import LONGEST_QUOTATION, excerpt
from prereg.artifacts.report.blocks import Card
from prereg.artifacts.report.context import disclosures
from prereg.artifacts.report.header.inputs import pinned_and_chosen
from prereg.artifacts.report.markup import html
from prereg.artifacts.report.wording import count, utc_time
from prereg.protocol.ledger.events import Amendment, Commitment, Event, Freeze, Request, Retrieval, Stamp
from prereg.protocol.spec.document import Disclosure


def promised(bundle: Bundle) -> Card:
    """Sum up the plan as it stood when prices were first read. What was amended after that was not promised."""
    # What was read of the development dates alone is no look at the study's data.
    developing = {run for run, attempt in bundle.state.attempts.items() if attempt.is_on_development_dates}
    entries = bundle.state.ledger.entries
    events = [entry.event for entry in entries if getattr(entry.event, "run", None) not in developing]
    before_prices = list(takewhile(lambda event: not _reveals_prices(event), events))
    after_prices = events[len(before_prices) :]
    version = sum(isinstance(event, Freeze | Amendment) for event in before_prices)
    if version:
        protocol = bundle.frozen_plans[version - 1].protocol
        freeze = f"{_when_frozen(bundle, version)}. {_when_timestamped(before_prices, after_prices)}"
    else:
        protocol = bundle.plan.protocol
        noun = bundle.runs[-1].attempt.kind.noun
        freeze = f"This is a {noun} of the working files. Nothing is frozen, and its results do not count."

    strategies = count(len(protocol.strategies), "strategy", "strategies")
    panels = count(len(protocol.panels), "panel")
    design = html(
        "From <time>{}</time> to <time>{}</time>, at a cost of {}, with {} and {}.",
        protocol.data.evaluation_start,
        protocol.data.end,
        cost_wording.rate(protocol.execution.cost_bps) + cost_wording.and_impact(protocol.execution),
        count(len(protocol.switches), "switch", "switches"),
        count(len(protocol.hypotheses), "hypothesis", "hypotheses"),
    )
    lines = [design, freeze, *pinned_and_chosen(bundle), *_disclosures(bundle)]
    return Card("What was promised", "plan", f"{strategies} on {panels}", lines)


def _disclosures(bundle: Bundle) -> Iterator[str]:
    """Give the disclosure from before the data, then the latest as an addendum if it differs."""
    first, latest = disclosures(bundle)
    yield _disclosure("Declared", first)
    if latest != first:
        yield _disclosure("Addendum, after the data", latest)


def _disclosure(heading: str, disclosure: Disclosure) -> str:
    trials = count(disclosure.prior_trials, "trial")
    already_seen = excerpt(disclosure.already_seen, LONGEST_QUOTATION)
    return html("{}: {} outside the ledger. Already seen: <q>{}</q>", heading, trials, already_seen)


def _reveals_prices(event: Event) -> bool:
    """Return whether prices were read, a provider answered a request for them, or prospective sessions had passed."""
    if isinstance(event, Amendment):
        return event.after_prospective_sessions
    return isinstance(event, Retrieval | Commitment) or (isinstance(event, Request) and event.sha256 is not None)


def _when_frozen(bundle: Bundle, version: int) -> str:
    words = f"Frozen {utc_time(bundle.versions[version - 1].lock.time)}, by the author's clock"
    if len(bundle.versions) > 1:
        words += f": version {version} of {len(bundle.versions)}, the last before any data"
    return words


def _when_timestamped(before_prices: Sequence[Event], after_prices: Sequence[Event]) -> str:
    """Say whether the promised version was timestamped in time. A timestamp of an earlier version does not count."""
    last_freeze = max(i for i, event in enumerate(before_prices) if isinstance(event, Freeze | Amendment))
    if any(isinstance(event, Stamp) for event in before_prices[last_freeze:]):
        return "It was timestamped before the ledger's first prices; an audit can check the token."
    if any(isinstance(event, Stamp) for event in after_prices):
        return "It was timestamped only after prices had been read, or could have been."
    return "No timestamp vouches for that."
