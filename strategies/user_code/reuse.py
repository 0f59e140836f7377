"""Reuses the tape that a Python rule gave in an earlier run, if it would be told exactly the same again.

A rule is confined, so its answers follow from its code, the installed software and what it is sent. The key therefore
hashes the very rows that its process would be sent, and needs no list of the settings that bear on them. Holdings are
sent only on request, and follow from the rule's own answers. So they are worked out again from the saved answers, under
the present costs and execution, and must be the same to the last bit.
"""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from prereg.engines.running_account import RunningAccount
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.panel import Panel
from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.spec.strategies import PythonStrategy
from prereg.strategies.user_code import rules
from prereg.strategies.user_code.feed import Feed
from prereg.strategies.user_code.findings import FindingsLog
from prereg.strategies.user_code.loading import UserCode


class SavedTapes(Protocol):
    """Where tapes are kept between runs."""

    environment: str
    """Identifies the installed software."""
    reused: list[str]
    """Gains a strategy's name for each of its tapes that is reused."""

    def get(self, key: str) -> bytes | None:
        """Return what an earlier run put under this key, if anything."""

    def put(self, key: str, content: bytes) -> None:
        """Keep a tape for later runs."""


@dataclass(frozen=True)
class RuleJob:
    """One rule with one seed, to be called on some sequences of a panel's rows."""

    name: str
    strategy: PythonStrategy
    seed: int | None
    panel: Panel
    sequences: Sequence[Rows]
    code: UserCode
    new_account: Callable[[], RunningAccount]

    def weights(self, saved: SavedTapes | None) -> tuple[Rows, Floats]:
        """Return the rows on which the rule trades, and its weights by those and by ticker.

        What it opened is added to `code.findings`, whether it was called now or in an earlier run.
        """
        answers = self._called() if saved is None else self._reused_or_called(saved)
        self.code.findings.add_to_strategy(self.name, answers.findings)
        return answers.rows, answers.weights

    def _reused_or_called(self, saved: SavedTapes) -> "_Answers":
        key = self._sha256(saved.environment)
        content = saved.get(key)
        if content is not None:
            with suppress(_OtherHoldingsError):
                answers = _Answers.of(content)
                self._check_holdings(answers)
                # A silent rule only repeats some decisions of a tape, to check them.
                if not self.code.silent:
                    saved.reused.append(self.name)
                return answers
        answers = self._called()
        # No hash covers a data file among the libraries, and it may change while every version stays the same.
        if not answers.findings.library_data:
            saved.put(key, answers.content())
        return answers

    def _sha256(self, environment: str) -> str:
        """Hash all that the rule's process is given, but its holdings."""
        # `silent` keeps a tape from standing in for the second call that checks whether it repeats.
        terms = (environment, self.code.frozen.sha256, self.code.silent, self.strategy.model_dump_json(), self.seed)
        digest = hashlib.sha256(repr(terms).encode())
        feed = Feed(self.panel, self.strategy.fields)
        digest.update(pickle.dumps(feed.blank(len(self.panel.dates))))
        for rows in self.sequences:
            feed.rewind()
            for row in rows.tolist():
                digest.update(pickle.dumps(feed.until(row)))
        return digest.hexdigest()

    def _called(self) -> "_Answers":
        code = replace(self.code, findings=FindingsLog())
        holdings_read: dict[int, bytes] = {}

        @contextmanager
        def start() -> Iterator[rules.Decider]:
            with rules.running_rule(self.name, self.strategy, self.seed, self.panel, code) as rule:
                yield _Noting(rule, holdings_read)

        rows, weights = rules.python_weights(start, self.new_account, self.sequences, len(self.panel.firms.tickers))
        return _Answers(rows, weights, holdings_read, code.findings.of(self.name, ()))

    def _check_holdings(self, answers: "_Answers") -> None:
        """Trade some saved answers again. Raises `_OtherHoldingsError` unless each would meet the same holdings."""
        if answers.holdings_read:
            tickers = len(self.panel.firms.tickers)
            rules.python_weights(lambda: nullcontext(answers), self.new_account, self.sequences, tickers)


class _OtherHoldingsError(Exception):
    """A rule would be shown other holdings than those on which it gave a saved answer."""


@dataclass(frozen=True)
class _Noting:
    """A rule, with a note of the holdings that it reads."""

    rule: rules.Decider
    holdings_read: dict[int, bytes]

    def decide(self, row: int, holdings: Callable[[], Floats]) -> Floats | None:
        def noted() -> Floats:
            held = holdings()
            self.holdings_read[row] = _digest(held)
            return held

        return self.rule.decide(row, noted)


@dataclass(frozen=True)
class _Answers:
    """All that a rule did in one job."""

    rows: Rows
    """Those on which it traded."""
    weights: Floats
    """By those rows, and by ticker."""
    holdings_read: dict[int, bytes]
    """By each row on which it read its holdings, their hash."""
    findings: CodeFindings

    def decide(self, row: int, holdings: Callable[[], Floats]) -> Floats | None:
        """Give the rule's answer on a row again, as a `Decider`."""
        if row in self.holdings_read and _digest(holdings()) != self.holdings_read[row]:
            raise _OtherHoldingsError
        return self._weights_by_row.get(row)

    @cached_property
    def _weights_by_row(self) -> dict[int, Floats]:
        return dict(zip(self.rows.tolist(), self.weights, strict=True))

    def content(self) -> bytes:
        """Return the answers as a file. Most weights are usually zero, so it holds only the others."""
        is_stored = (self.weights != 0) | np.signbit(self.weights)
        file = io.BytesIO()
        np.savez(
            file,
            rows=self.rows,
            shape=self.weights.shape,
            is_stored=np.packbits(is_stored),
            weights=self.weights[is_stored],
            holdings_rows=list(self.holdings_read),
            holdings_digests=np.array(list(self.holdings_read.values()), dtype="V32"),
            findings=self.findings.model_dump_json(),
        )
        return file.getvalue()

    @classmethod
    def of(cls, content: bytes) -> Self:
        """Return the answers in a file that `content` wrote."""
        with np.load(io.BytesIO(content)) as file:
            weights = np.zeros(file["shape"])
            is_stored = np.unpackbits(file["is_stored"], count=weights.size).view(np.bool_)
            weights[is_stored.reshape(weights.shape)] = file["weights"]
            holdings_read = dict(zip(file["holdings_rows"].tolist(), file["holdings_digests"].tolist(), strict=True))
            return cls(file["rows"], weights, holdings_read, CodeFindings.model_validate_json(file["findings"].item()))


def _digest(holdings: Floats) -> bytes:
    return hashlib.sha256(holdings.tobytes()).digest()
