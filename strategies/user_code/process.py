"""The runner's side of one process of the user's code: lays out its files, calls it, and reports how it failed.

with user_process(code, strategy, "Strategy mine") as process:
    process.load(RuleHandler, params, blank, may_ask=True)
    weights = process.call_rule(rows, count=len(symbols), answer=holdings)
    findings = process.finish()
"""

import codecs
import json
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

import numpy as np
from pydantic import TypeAdapter

from prereg.marketdata.bars import Floats
from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.learning import UserFunction
from prereg.protocol.typed_tables import holds_table
from prereg.strategies.interpreter import import_path, read_message, wait_for_greeting, write_message
from prereg.strategies.user_code import launching, stopping
from prereg.strategies.user_code.child import DECLARE_FILES
from prereg.strategies.user_code.libraries import library_folders, system_settings
from prereg.strategies.user_code.limits import Limits, Observed, Refusal
from prereg.strategies.user_code.loading import UntrustedError, UserCode
from prereg.strategies.user_code.messages import NUMBERS, QUESTION, Failure, Handler, Load, Report, Setup

_REPORT = TypeAdapter(Report)
_LAST_OUTPUT_SECONDS = 2
_LONGEST_REPLY_BYTES = 2**31
"""A feature of the largest panel takes 1.2 GB. Stray text on the pipe reads as a far greater length."""


class UserTraceback(Exception):
    """The traceback in the user's process. It is the cause of the `StrategyError`, so a notebook shows it."""


@contextmanager
def user_process(code: UserCode, spec: UserFunction, doing: str, seed: int = 0) -> Iterator["UserProcess"]:
    """Provide a fresh process for one of the user's functions. Afterwards it is killed, and its folder is removed.

    Args:
        code: The frozen files.
        spec: Names the file and the function.
        doing: The first value of `UserProcess.doing`.
        seed: Seeds the global generators of Python and NumPy.

    Raises:
        UntrustedError: The code is not trusted.
    """
    if not code.trusted:
        raise UntrustedError
    with tempfile.TemporaryDirectory(prefix="prereg-code-", ignore_cleanup_errors=True) as folder:
        process = UserProcess(code, spec, doing, seed, Path(folder).resolve())
        try:
            with stopping.stoppable(process.kill):
                yield process
        finally:
            process.close()


class UserProcess:
    """Its methods raise `StrategyError`, with the user's file and line, if the code fails, crashes or is refused."""

    def __init__(self, code: UserCode, spec: UserFunction, doing: str, seed: int, folder: Path) -> None:
        self.doing = doing
        """Starts any error's message, as in "Strategy mine on 2016-01-04". The caller updates it as it goes."""
        self._code = code
        self._spec = spec
        self._seed = seed
        self._limits = Limits(
            folder=folder,
            frozen=frozenset(code.frozen.files),
            libraries=library_folders(tuple(import_path())),
            settings=system_settings(),
            off_limits=tuple(place.resolve() for place in code.off_limits),
            import_path=tuple(map(Path, import_path())),
        )
        self._observed = Observed()
        self._is_watched = False
        self._launched: launching.Launched | None = None
        self._exit_status: int | None = None
        self._is_killed = False
        self._ending = threading.Lock()
        self._printer = threading.Thread(target=self._print_output, daemon=True)

    def load(self, build_handler: Callable[..., Handler], *arguments: Any, may_ask: bool = False) -> None:
        """Start the process, import the function there, and have it keep `build_handler(function, *arguments)`."""
        self._launched = launched = launching.launch(self._limits.folder, build_handler.__module__)
        self._printer.start()
        if self._is_killed:  # by another thread, as it was starting
            self.kill()
        for name, content in self._code.frozen.files.items():
            path = self._limits.code_folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        # If it has died, the exchange below says so.
        with suppress(OSError):
            write_message(launched.requests, pickle.dumps(Setup(self._limits, launched.watchable)))
            wait_for_greeting(launched.replies)
            self._is_watched = launched.watch(self._limits, self._observed)
        self._numbers(Load(self._spec.file, self._spec.function, self._seed, build_handler, arguments, may_ask))

    def call(self, *arguments: Any, count: int | None = None) -> Floats:
        """Call the handler, and return its numbers, flat and read-only. There must be `count`, if that is given."""
        numbers = self._numbers(arguments)
        if count is not None and len(numbers) != count:
            raise self._garbled()
        return numbers

    def call_rule(self, *arguments: Any, count: int, answer: Callable[[], Floats]) -> Floats | None:
        """Call a handler that may ask once for `answer()`. Return its `count` numbers, or None if it gives none."""
        reply = self._exchange(arguments)
        if reply == QUESTION:
            reply = self._send(answer().tobytes())
        numbers = self._numbers_in(reply)
        if len(numbers) not in (0, count):
            raise self._garbled()
        return numbers if len(numbers) else None

    def finish(self) -> CodeFindings:
        """End the process, and return what it opened. Code that caught a refusal and carried on fails here."""
        report = self._report(self._exchange(None))
        self.kill()
        if report.failure or self._observed.refusals:
            raise self._error(report.failure)
        opened = {self._spec.file, *self._observed.files}
        if not self._is_watched:
            # The guard cannot see what compiled code opens.
            opened.update(self._spec.files)
        modules = {name for name in opened if name.endswith(".py") or name == self._spec.file}
        sources = {name: self._code.frozen.files[name] for name in modules}
        sources["params"] = repr(self._spec.params).encode()
        return CodeFindings(
            files=tuple(sorted(opened - modules)),
            library_data=tuple(sorted(self._observed.library_data)),
            confinement="landlock" if self._is_watched else "python",
            typed_tables=tuple(sorted(place for place, source in sources.items() if holds_table(source))),
        )

    def kill(self) -> None:
        """End the process, whatever it is doing. Any thread may call this."""
        with self._ending:
            self._is_killed = True
            if self._launched and self._exit_status is None:
                self._exit_status = self._launched.end()

    def close(self) -> None:
        """End the process, and wait for the last of what it printed."""
        self.kill()
        if self._launched:
            self._printer.join(_LAST_OUTPUT_SECONDS)
            self._launched.replies.close()
            with suppress(OSError):  # Closing flushes, and nothing reads any longer.
                self._launched.requests.close()

    def _numbers(self, request: object) -> Floats:
        return self._numbers_in(self._exchange(request))

    def _numbers_in(self, reply: bytes) -> Floats:
        if reply[:1] == NUMBERS and len(reply) % 8 == 1:
            return np.frombuffer(reply[1:], np.float64)
        failure = self._report(reply).failure
        if failure and failure.traceback:
            raise self._error(failure) from UserTraceback(f"\n{failure.traceback}")
        raise self._error(failure)

    def _exchange(self, request: object) -> bytes:
        return self._send(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))

    def _send(self, message: bytes) -> bytes:
        assert self._launched
        try:
            write_message(self._launched.requests, message)
            return read_message(self._launched.replies, _LONGEST_REPLY_BYTES)
        except ValueError:
            raise self._garbled() from None
        except (EOFError, OSError):
            self.kill()
            raise self._death() from None

    def _report(self, reply: bytes) -> Report:
        """Read a report, and add what the guard observed to what the runner did."""
        try:
            report = _REPORT.validate_python(json.loads(reply[1:]))
        except (ValueError, RecursionError):
            raise self._garbled() from None
        launching.preload_later(report.modules)
        self._observed.files.update(self._limits.frozen.intersection(report.files))
        self._observed.library_data.update(report.library_data)
        self._observed.refusals.extend(Refusal(*refusal) for refusal in report.refusals)
        return report

    def _error(self, failure: Failure | None) -> StrategyError:
        """Describe a refusal, or else a failure. The details may hold prices or paths, so the ledger gets none."""
        where = f"{self.doing} ({failure.where if failure else self._spec.file})"
        if self._observed.refusals:
            refusal = self._observed.refusals[-1]
            record = f"{where}: it tried to {refusal.action}"
            remedy = f"{DECLARE_FILES} It may write only in its own temporary folder; use `print` to see a value."
            return StrategyError(f"{record}: {refusal.target}", remedy, record=record)
        if failure is None:
            return self._garbled()
        return StrategyError(f"{where}: {failure.message}", failure.remedy, record=f"{where}: {failure.record}")

    def _death(self) -> StrategyError:
        status = self._exit_status or 0
        how = f"exited with status {status}"
        remedy = "Look for `os._exit`, or a compiled library that ends the process."
        if status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
            remedy = "A kill usually means too little memory: try fewer `--jobs`. After a crash, its stack is above."
        fault = f"{self.doing} ({self._spec.file}): its process {how}."
        return StrategyError(fault, remedy, record=fault)

    def _garbled(self) -> StrategyError:
        fault = f"{self.doing} ({self._spec.file}): its process gave a reply that cannot be read."
        return StrategyError(fault, "The code must not write to descriptors that it did not open.", record=fault)

    def _print_output(self) -> None:
        """Pass on what the process prints through `sys.stderr`, which a notebook replaces with its own."""
        assert self._launched
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with cast(BufferedReader, self._launched.output) as output:
            while content := output.read1():
                if not self._code.silent:
                    with suppress(OSError, ValueError):  # With nowhere to print, the process must still not block.
                        sys.stderr.write(decoder.decode(content))
                        sys.stderr.flush()
