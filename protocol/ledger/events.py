"""The events that a ledger records. Nothing here holds a price level or a path of the author's machine.

A key that a later release adds must have a default, which stands for it in the entries that were stored without it.
"""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field

from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.releases import FIRST_RELEASE
from prereg.protocol.run_kinds import Evidence, RunKindName
from prereg.protocol.spec.data import Data
from prereg.protocol.spec.sources import ORIGIN_DESCRIPTIONS
from prereg.protocol.strict import Strict

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
RunId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
Verdict = Literal["supported", "contradicted", "negligible", "inconclusive", "pending"]
MethodName = Annotated[str, Field(pattern=r"^[a-z]{1,20}\.\w{1,80}$")]
_Label = Annotated[str, Field(max_length=100)]
"""A name, a seed or a period. A protocol allows none that is longer."""
MethodVersions = Annotated[dict[MethodName, int], Field(max_length=1_000)]


def _known_origin(origin: str) -> str:
    if origin not in ORIGIN_DESCRIPTIONS:
        raise ValueError(f"expected one of {', '.join(ORIGIN_DESCRIPTIONS)}")
    return origin


def first_release_methods() -> dict[str, int]:
    """The method versions of a record that names none."""
    return dict(FIRST_RELEASE)


class Change(Strict):
    """One difference between two states of a study."""

    what: str
    before: str
    after: str
    substantive: bool
    """Whether it can change a number."""

    def __str__(self) -> str:
        return f"{self.what}: {self.before} -> {self.after}" if self.before else f"{self.what}: {self.after}"


class Dates(Strict):
    """The dates of a protocol that say what a run of it sees."""

    evaluation_start: date
    end: date
    development_end: date | None

    @classmethod
    def of(cls, data: Data) -> Self:
        """Those of a protocol's `data` section."""
        development_end = data.development.end if data.development else None
        return cls(evaluation_start=data.evaluation_start, end=data.end, development_end=development_end)

    def is_for_development(self, day: date) -> bool:
        """Whether the prices up to this day are development dates alone, and leave the evaluation window unseen."""
        return self.development_end is not None and day <= self.development_end and day < self.evaluation_start


class SealedTrial(Strict):
    """One strategy that `prereg develop` tried on one panel."""

    id: Digest
    """Of its design, its panel, its dates and the data up to its `end`. Trials with one id count once."""
    number: int
    """As `prereg trials` listed it."""
    time: AwareDatetime
    strategy: str
    panel: str
    design_sha256: Digest
    """Of all that decides its returns but the dates and the data."""
    is_yardstick: bool
    evaluation_start: date
    end: date
    failed: bool
    annualized_arithmetic_return: float | None = None
    cash_excess_sharpe: float | None = None
    opened_data: bool = False
    """Whether its code opened a file of data, which may hold later dates. If it failed, whether it declared one."""


class Seal(Strict):
    """The development trials that no earlier entry holds."""

    trials: Annotated[tuple[SealedTrial, ...], Field(min_length=1)]
    missing: Annotated[int, Field(ge=0, le=10**9)]
    """How many trials, in all, are known to have been deleted with every copy."""
    seen_until: date
    """The last date that any trial read, those included."""


class Milestone(Strict):
    """An entry that freezes a plan or starts to run one, and says what was known by then."""

    dates: Dates | None = None
    """That plan's. If absent, any date may have been seen."""
    seal: Seal | None = None


class Freeze(Milestone):
    """The first version was locked."""

    kind: Literal["freeze"] = "freeze"
    lock_sha256: Digest
    protocol_sha256: Digest
    methods: MethodVersions = Field(default_factory=first_release_methods)
    """The version of every method, in the release that wrote this entry."""


class Amendment(Milestone):
    """Edits were accepted as the next version."""

    kind: Literal["amendment"] = "amendment"
    lock_sha256: Digest
    protocol_sha256: Digest
    reason: str
    changes: tuple[Change, ...]
    methods: MethodVersions = Field(default_factory=first_release_methods)
    """The version of every method, in the release that wrote this entry."""
    after_prospective_sessions: bool = False
    """Whether sessions that the plan had registered as prospective had passed by then. They count as data seen."""

    @property
    def substantive(self) -> bool:
        """Whether any change can alter a number. An amendment of wording alone is called a clarification."""
        return any(change.substantive for change in self.changes)


class Refusal(Strict):
    """A command was stopped before it read any price."""

    kind: Literal["refusal"] = "refusal"
    command: str
    reason: str


class Start(Milestone):
    """A run or an exploration began. A run of the working files has a ledger of its own, inside its bundle."""

    kind: RunKindName
    run: RunId
    protocol_sha256: Digest
    """Of the protocol as run, which for an exploration is not the frozen one."""
    panels: tuple[str, ...]
    trials: tuple[Digest, ...]
    """One digest for each strategy, of everything that decides its returns. Distinct digests count as trials."""
    explored: tuple[Change, ...]
    """How an exploration's protocol differs from the frozen one."""
    version_changes: tuple[Change, ...]
    """How the installed software differs from the lock's."""
    git_commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")] | None
    """The commit that holds this version's lock, if there is one."""
    methods: MethodVersions = Field(default_factory=first_release_methods)
    """The version of every method, in the release that made this run."""
    yardsticks: tuple[Digest, ...] = ()
    """Those of `trials` that are only there to be beaten, and so do not deflate a Sharpe ratio."""


class Request(Strict):
    """The provider was asked for one symbol."""

    kind: Literal["request"] = "request"
    run: RunId
    request_sha256: Digest
    symbol: str
    number: int
    outcome: str
    sha256: Digest | None


class SourceFile(Strict):
    """A file that supplied prices."""

    name: str
    sha256: Digest
    column: str


class Binding(Strict):
    """A request for prices, and the hashes of its answer, as in `Retrieval`."""

    request_sha256: Digest
    input_sha256: Digest
    bars_sha256: Digest


class DatasetBinding(Strict):
    """A request for a dataset, and the hash of its answer."""

    request_sha256: Digest
    """Of the dataset's name, columns and availability, the panel's symbols and the last date."""
    values_sha256: Digest
    """Of the rows that answer it, whatever the file's format."""


class DatasetRead(DatasetBinding):
    """A file that supplied a dataset."""

    name: str
    """The dataset's."""
    file: str
    sha256: Digest
    """Of the file's bytes."""
    stand_in: bool
    """Whether it replaced a pinned file."""
    also_binds: DatasetBinding | None = None
    """As in `Retrieval`."""


class Retrieval(Strict):
    """A panel's prices were read, with any datasets."""

    kind: Literal["retrieval"] = "retrieval"
    run: RunId
    panel: str
    request_sha256: Digest
    """Of the symbols, fields and dates asked for. Every answer to a request is compared with the first that binds."""
    input_sha256: Digest
    """Of the canonical closes."""
    bars_sha256: Digest
    """Of every field that was used."""
    origin: Annotated[str, AfterValidator(_known_origin)]
    """Where the prices came from, such as `files`."""
    stand_in: bool
    """Whether files replaced the registered source."""
    provider: dict[str, str]
    files: tuple[SourceFile, ...]
    snapshot_sha256: Digest | None
    also_binds: Binding | None = None
    """The registered request, where an exploration asked for something else from files that could answer it too."""
    binds: bool = True
    """Whether a strategy was then called on these prices. If not, they do not count as seen, and may be replaced."""
    datasets: tuple[DatasetRead, ...] = ()
    """Those that the panel's strategies read. They bind when the prices do. A rehearsal lists none."""


class Exclusion(Strict):
    """A frozen rule left out a panel, or one strategy on it."""

    kind: Literal["exclusion"] = "exclusion"
    run: RunId
    panel: str
    strategy: str | None
    reason: str


class Fits(Strict):
    """A batch of fits was cached. Only batches named here are ever reused."""

    kind: Literal["fits"] = "fits"
    run: RunId
    sha256: Digest
    count: int


class Failure(Strict):
    """A run ended without a result."""

    kind: Literal["failure"] = "failure"
    run: RunId
    reason: str


class Headline(Strict):
    """A strategy's baseline figures."""

    annualized_arithmetic_return: float | None
    cash_excess_sharpe: float | None


class Step(Strict):
    """A sequential test's p-values after one of its blocks, counted from 1."""

    block: int
    p_value: float
    p_opposite: float


class Finding(Strict):
    """What one panel says about one hypothesis, before its family is complete."""

    design_sha256: Digest
    """Of the hypothesis and its family, so that an amended claim is a new one."""
    estimate: float | None
    standard_error: float | None
    p_value: float
    p_opposite: float
    """The p-value of the opposite claim."""
    max_t_p_value: float | None
    max_t_p_opposite: float | None
    lower: float | None
    upper: float | None
    note: str
    p_margin: float | None = None
    """The p-value of the claim that the effect is smaller than the hypothesis's margin. None if it has none."""
    max_t_p_margin: float | None = None
    for_comparison: bool = False
    """Whether its test rejects too often in this design. If so, its p-value is shown and decides nothing."""
    steps: tuple[Step, ...] = ()
    """For a sequential test, the blocks at which a p-value changed, and the last. They let a later run be held to what
    an earlier look found."""
    is_withheld: bool = False
    """Whether an interim kept its figures out of the ledger, to hide a live strategy's positions. They decided nothing,
    and the p-values here are 1."""


class PanelResult(Strict):
    """What a run found on one panel."""

    evidence: Evidence
    files_sha256: Digest
    """Of the listing of the panel's tapes, series and records in the bundle."""
    tables: dict[str, Digest]
    """Of the panel's rows in each table."""
    headline: dict[str, Headline]
    findings: dict[str, Finding]
    methods_used: tuple[MethodName, ...] = ()
    """The methods that made this result. One whose version differs from the freeze's is listed as a deviation."""
    code: dict[str, CodeFindings] = Field(default_factory=dict)
    """By strategy: the data that its code opened, whether price levels matter to it, and what confined it."""


class Result(Strict):
    """A run finished."""

    kind: Literal["result"] = "result"
    run: RunId
    panels: dict[str, PanelResult]
    cached_fits: int
    """How many fits were taken from the cache."""
    cached_tapes: int = 0
    """How many tapes of Python rules were."""
    tape_batch_sha256: Digest | None = None
    """Of the list of the tapes that this run added to the cache. Only tapes so listed are ever reused."""


class Restoration(Strict):
    """The lost bundle of a binding run was made again, with every table as that run's result records it."""

    kind: Literal["restoration"] = "restoration"
    run: RunId
    """The binding run."""
    rerun: RunId
    """The run that computed the tables again."""
    bundle: RunId
    """The new bundle's folder in `runs/`."""
    files_sha256: dict[str, Digest]
    """By panel, as in `PanelResult`. It differs from the result's if the machine's libraries do."""


class Stamp(Strict):
    """An authority signed the time at which the lock and the previous entry existed."""

    kind: Literal["stamp"] = "stamp"
    authority: str
    token_base64: str

    @staticmethod
    def message(lock_sha256: str, ledger_head: str) -> bytes:
        """The bytes that are stamped."""
        return f"protocol.lock {lock_sha256}\nledger.jsonl head {ledger_head}\n".encode()


class Commitment(Strict):
    """A live study's target weights for one decision were fixed, and kept private."""

    kind: Literal["commitment"] = "commitment"
    panel: _Label
    strategy: _Label
    seed: _Label
    """As the strategy's tapes name it."""
    session: date
    """The session at whose close the decision was due."""
    sha256: Digest
    """Of one line of JSON with the hash of the study's first lock, these four keys, a salt and the weights."""
    sealed_base64: str
    """The salt and the weights, encrypted under the author's secret."""


class Checksums(Strict):
    """A live study read a panel's prices. From these numbers a later read can tell what was rescaled or revised."""

    kind: Literal["checksums"] = "checksums"
    panel: _Label
    through: date
    """The last session that was read."""
    sessions: Annotated[int, Field(ge=1, le=10**7)]
    """How many dates had a price."""
    levels: dict[str, Annotated[float, Field(ge=-300, le=300)]]
    """By symbol, the mean log close of its first whole period. Only those that are new, or have changed, are listed."""
    returns: dict[_Label, dict[str, Annotated[float, Field(ge=-1e100, le=1e100)] | None]]
    """By whole year or month, and by symbol, a scrambled sum of its log returns, or None if it no longer has any. Only
    those that are new, or have changed, are listed."""


_RunEvent = Start | Request | Retrieval | Exclusion | Fits | Failure | Result
Event = Freeze | Amendment | Refusal | _RunEvent | Restoration | Stamp | Commitment | Checksums
