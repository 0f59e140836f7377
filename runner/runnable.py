"""Finds, without any price, what would stop a plan's run: files must parse, code must load, and the results must fit.

These checks need more than the protocol room, so they are no validation rules. A fault that they miss costs an
amendment later. Readers and libraries are imported only for a protocol that uses them.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prereg.artifacts.bundle import limits
from prereg.artifacts.bundle.member_names import name_faults
from prereg.protocol.design import schedule_of
from prereg.protocol.errors import PreregError, ProtocolError
from prereg.protocol.folder import LEDGER, LOCK, frozen_path
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Plan, extras_needed, require_extras
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import CalendarSchedule, EverySchedule
from prereg.protocol.spec.learning import Choices, Estimator, Parameter, Range, UserFunction
from prereg.protocol.spec.strategies import LearnedStrategy, PythonStrategy, TapeStrategy, seed_names
from prereg.protocol.universe import assets_among

Check = Callable[[], None]

_DECISIONS_PER_YEAR = {"monthly": 12, "weekly": 365.25 / 7}
_ROWS_OF_NOISE = 256
_MOST_ROWS_OF_NOISE = 100_000
_BYTES_PER_ACCOUNT_ROW = 130
"""A date and seven numbers, of which some are zero."""
_BYTES_PER_RETURN = 8
_FILES_BESIDE_EACH_PANEL = 50
"""Room for its notes, its draws and its figures."""
_FILES_BESIDE_THE_PANELS = 200
"""Room for the tables, the pages and the schemas."""


def check_runnable(plan: Plan, frozen: Plan | None, folder: Path, version: int) -> None:
    """Raise the `PreregError` that a run of the plan, or its export, would raise on any prices.

    Args:
        plan: What is to be frozen or explored.
        frozen: The frozen plan that it changes. As with a validation rule, a fault that this already had passes.
        folder: The study, which its code may not read.
        version: How many frozen versions its bundle will hold.
    """
    require_extras(extras_needed(plan.protocol))
    earlier = dict(_checks(frozen, folder, version)) if frozen else {}
    # These calls could only show the faults that they had before, and starting their process takes half a second.
    same_calls = list(_calls(frozen.protocol)) if frozen and frozen.code.sha256 == plan.code.sha256 else []
    for subject, check in _checks(plan, folder, version, same_calls):
        fault = _fault_of(check)
        if fault is None:
            continue
        earlier_fault = _fault_of(earlier[subject]) if subject in earlier else None
        if earlier_fault is None or earlier_fault.message != fault.message:
            raise fault


def _fault_of(check: Check) -> PreregError | None:
    try:
        check()
    except PreregError as error:
        return error
    return None


def _checks(plan: Plan, folder: Path, version: int, skipped: Sequence["_Call"] = ()) -> Iterator[tuple[str, Check]]:
    """Yield each check with a name for what it examines, the quickest first."""
    protocol = plan.protocol
    yield "names", partial(_check_names, plan, version)
    yield "size", partial(_check_bundle_size, plan, version)
    if protocol.data.calendar:
        yield "calendar", partial(_check_calendar, protocol)
    for panel_name, panel in protocol.panels.items():
        yield f"{panel_name} size", partial(_check_tape_size, protocol, panel_name)
        if protocol.data.source.kind == "yfinance":
            yield f"{panel_name} fields", partial(_check_yahoo_fields, protocol, panel_name)
        if panel.membership:
            yield f"{panel_name} membership", partial(_check_membership, plan, panel_name, panel.membership.file)
        for name, strategy in protocol.every_specification(panel_name).items():
            if isinstance(strategy, TapeStrategy):
                yield f"{panel_name} tape {name}", partial(_check_tape, plan, name, strategy.file, panel_name)
    # A grid's specifications mostly share their model, or their call, and each distinct one is checked once.
    models: dict[tuple[object, ...], tuple[str, LearnedStrategy]] = {}
    for name, strategy in protocol.every_specification().items():
        if isinstance(strategy, LearnedStrategy):
            key = (
                name.partition("#")[0],
                repr((strategy.model, strategy.search, strategy.label)),
                len(strategy.features),
            )
            models.setdefault(key, (name, strategy))
    for name, strategy in models.values():
        yield f"model {name}", partial(_check_model, name, strategy)
    calls: dict[tuple[object, ...], _Call] = {}
    for call in _calls(protocol):
        function = call.function
        calls.setdefault((function.file, function.function, function.files, *function.params, call[2:]), call)
    for call in calls.values():
        if call not in skipped:
            yield call.doing, partial(_check_call, plan, folder, call)


def _check_names(plan: Plan, version: int) -> None:
    """A bundle holds each file twice, beside the runner's own, and a zip puts one more folder above them all."""
    names = [*plan.files, LOCK]
    frozen_copies = [frozen_path(version, name) for name in names]
    refuse(name_faults(f"bundle/data/study/{name}" for name in (LEDGER, *frozen_copies, *names)))


def _expected_sessions(protocol: Protocol) -> float:
    data = protocol.data
    return data.sessions_per_year * (data.end - data.evaluation_start).days / 365.25


def _check_bundle_size(plan: Plan, version: int) -> None:
    """Count the files of an export of every panel, and estimate the bytes of its accounts and frozen files."""
    protocol = plan.protocol
    seeds = sum(
        len(seed_names(strategy)) for panel in protocol.panels for strategy in protocol.strategies_on(panel).values()
    )
    accounts = seeds * len(protocol.variants) + len(protocol.panels)
    tapes_per_seed = len({variant.universe for variant in protocol.variants})
    # A scored seed has a file of predictions, and may have one of selections.
    scores_per_seed = 2 if protocol.scoring else 0
    copies = version + 1
    files = accounts + seeds * (tapes_per_seed + scores_per_seed) + copies * (len(plan.files) + 1)
    files += _FILES_BESIDE_THE_PANELS + _FILES_BESIDE_EACH_PANEL * len(protocol.panels)
    account_bytes = round(accounts * _expected_sessions(protocol) * _BYTES_PER_ACCOUNT_ROW)
    for panel in protocol.panels:
        for name, strategy in protocol.strategies_on(panel).items():
            if strategy.specifications:
                grid_bytes = round(
                    sum(strategy.specifications.seed_counts) * _expected_sessions(protocol) * _BYTES_PER_RETURN
                )
                limits.check_file(f"the returns of the grid of {name}", grid_bytes)
                account_bytes += grid_bytes
    limits.check_totals(files, account_bytes + copies * sum(map(len, plan.files.values())))


def _check_tape_size(protocol: Protocol, panel: str) -> None:
    from prereg.engines.tape import check_size

    for schedule in dict.fromkeys(schedule_of(protocol, name) for name in protocol.strategies_on(panel)):
        decisions = _expected_sessions(protocol)
        if schedule.kind in _DECISIONS_PER_YEAR:
            decisions *= _DECISIONS_PER_YEAR[schedule.kind] / protocol.data.sessions_per_year
            if isinstance(schedule, CalendarSchedule) and schedule.months:
                decisions *= len(schedule.months) / 12
        elif isinstance(schedule, EverySchedule) and "every_offset" not in protocol.switches:
            decisions /= schedule.sessions
        check_size(math.floor(decisions), len(protocol.panels[panel].listed_symbols), protocol.execution.tape_form)


def _check_calendar(protocol: Protocol) -> None:
    from prereg.marketdata.exchange import Exchange

    Exchange.of(protocol.data)


def _check_yahoo_fields(protocol: Protocol, panel: str) -> None:
    from prereg.marketdata.sources.yahoo import check_fields
    from prereg.strategies.features.names import request_of

    check_fields(request_of(protocol, panel))


def _check_membership(plan: Plan, panel: str, file: str) -> None:
    from prereg.marketdata.readers.membership import read_membership
    from prereg.marketdata.universe import check_table

    check_table(read_membership(plan.files[file], file, plan.protocol.data.reading), plan.protocol.panels[panel])


def _check_tape(plan: Plan, name: str, file: str, panel: str) -> None:
    """Hold a tape to the panel's symbols and the protocol's limits. Every day stands in for a session."""
    import numpy as np

    from prereg.engines.tape import Tape, check_weights
    from prereg.marketdata.readers.weights import read_weights
    from prereg.strategies.given_tapes import tape_weights
    from prereg.strategies.rounded_weights import without_rounding_excess

    data = plan.protocol.data
    execution = plan.protocol.execution
    days = np.arange(np.datetime64(data.evaluation_start), np.datetime64(data.end) + 1)
    given = without_rounding_excess(read_weights(plan.files[file], file, data.reading), execution.max_gross)
    symbols = tuple(sorted(assets_among(plan.protocol, panel, given.symbols)))
    positions, weights = tape_weights(name, given, days, symbols)
    check_weights(Tape(days[positions], symbols, weights, execution.max_gross), execution, name)


def _check_model(name: str, strategy: LearnedStrategy) -> None:
    """Build a listed estimator, which refuses a parameter that it does not take, and try its values."""
    from prereg.strategies.learning.estimators import check_parameters

    try:
        check_parameters(strategy)
    except ProtocolError as error:
        refuse([f"strategies.{name}.model: {error}"])
    if isinstance(strategy.model, Estimator):
        _fit_on_noise(name, strategy, strategy.model)


def _fit_on_noise(name: str, strategy: LearnedStrategy, model: Estimator) -> None:
    """Fit an estimator on a few random rows, since its library checks the parameters' values only then."""
    import numpy as np

    from prereg.strategies.learning.estimators import is_classification
    from prereg.strategies.learning.trainers import library_trainer

    space = strategy.search.space if strategy.search else {}
    searched = {parameter: _one_value(values) for parameter, values in space.items()}
    rows = _rows_of_noise((model.params | searched).get("subsample"))
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, len(strategy.features)))
    y = random.random(rows)
    classify = is_classification(strategy)
    if classify:
        y = y.round()
    with library_trainer(model, f"Strategy {name}", seed=0, classify=classify, searching=True) as train:
        warnings.simplefilter("ignore")  # The trainer restores the filters.
        train(searched, x, y)


def _rows_of_noise(subsample: Parameter) -> int:
    """Enough rows to leave some in each tree's sample, since a library fails on an empty one."""
    if isinstance(subsample, float) and 0 < subsample < 1:
        return min(math.ceil(_ROWS_OF_NOISE / subsample), _MOST_ROWS_OF_NOISE)
    return _ROWS_OF_NOISE


def _one_value(values: Choices | Range) -> Parameter:
    """A value that a search may try."""
    if not isinstance(values, Range):
        return values[0]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return values.low
    return (values.low + values.high) / 2


class _Call(NamedTuple):
    """How a run calls one of the user's functions."""

    doing: str
    function: UserFunction
    positional: tuple[str, ...]
    keywords: tuple[str, ...]
    """Those beside the function's `params`."""


def _calls(protocol: Protocol) -> Iterator[_Call]:
    for name, feature in protocol.features.items():
        if isinstance(feature, UserFunction):
            yield _Call(f"Feature {name}", feature, ("history",), ())
    for name, strategy in protocol.every_specification().items():
        if isinstance(strategy, PythonStrategy):
            yield _Call(f"Strategy {name}", strategy, ("history",), ("seed",) if strategy.seeds else ())
        elif isinstance(strategy, LearnedStrategy) and isinstance(strategy.model, UserFunction):
            searched = tuple(strategy.search.space) if strategy.search else ()
            yield _Call(f"Strategy {name}", strategy.model, (), ("seed", *searched))


def _check_call(plan: Plan, folder: Path, call: _Call) -> None:
    """Import a function, confined as in a run, and see that it takes its arguments. It is not called."""
    from prereg.strategies.user_code.handlers import signature_handler
    from prereg.strategies.user_code.loading import UserCode
    from prereg.strategies.user_code.process import user_process

    with user_process(UserCode(plan.code, (folder,), trusted=True), call.function, call.doing) as process:
        process.load(signature_handler)
        process.call(call.positional, (*call.function.params, *call.keywords))
        process.finish()
