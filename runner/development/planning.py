"""Works out which trials one `develop` command asks for, and refuses those that may not be run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from itertools import islice

from pydantic import JsonValue

from prereg.protocol.errors import IntegrityError, ProtocolError, UsageError
from prereg.protocol.folder import PROTOCOL
from prereg.protocol.grids import MOST_SPECIFICATIONS, Grid, crossed
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Plan, extras_needed, require_extras
from prereg.protocol.privacy import path_faults
from prereg.protocol.settings import with_settings
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.strategies import LiveStrategy
from prereg.protocol.trials.window import designs, development_of, on_development_window
from prereg.protocol.validation import rules
from prereg.runner.data_paths import check_panels


def listed(grid: Mapping[str, Iterable[JsonValue]]) -> Grid:
    """Return a grid whose values, which may have been a range or an array, are lists."""
    for path, values in grid.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise UsageError(f"The grid gives {values!r} for {path}, which is no list.", "Give a list of values.")
    return {path: list(islice(values, MOST_SPECIFICATIONS + 1)) for path, values in grid.items()}


@dataclass(frozen=True)
class Candidate:
    """A trial that is yet to be run: one strategy of a plan, on one panel."""

    plan: Plan
    """The working files, with the settings applied."""
    windowed: Plan
    """That plan on its development window."""
    settings: Mapping[str, JsonValue]
    strategy: str
    panel: str
    design_sha256: str

    @cached_property
    def alone(self) -> Plan:
        """The plan that gives this strategy's baseline on the development window, and nothing else."""
        protocol = self.windowed.protocol
        no_bootstrap = {"block_sessions": 1, "sensitivity_block_sessions": ()}
        # Their prices are no part of a trial. They stay in the plan, on no panel, since `all` leaves their symbols out.
        benchmarks = {name: each.model_copy(update={"panels": ()}) for name, each in protocol.benchmarks.items()}
        parts = {
            "benchmarks": benchmarks,
            "predictive_ability": None,
            "factor_models": {},
            "fama_macbeth": {},
            "windows": {},
            "strategies": {self.strategy: protocol.strategies[self.strategy].without_grid()},
            "switches": (),
            "hypotheses": {},
            "no_signal_null": None,
            "shuffled_labels": None,
            "uncertainty": protocol.uncertainty.model_copy(update=no_bootstrap),
        }
        return replace(self.windowed, protocol=protocol.model_copy(update=parts))


@dataclass(frozen=True)
class Search:
    """The working files, and the values to try in them."""

    draft: Plan
    settings: Mapping[str, JsonValue]
    grid: Grid
    panels: Sequence[str]
    """Empty for all of them."""
    frozen: Protocol | None
    today: date

    def candidates(self) -> Iterator[Candidate]:
        """Yield each distinct trial once. A strategy that the grid does not touch comes only with its first choice.

        Raises:
            PreregError: A setting is invalid, or asks for dates that may not be read.
        """
        for path in self.grid:
            if path in self.settings:
                raise UsageError(f"{path} is both set and in the grid.", "Leave it out of one.")
        check_panels(self.panels, self.draft.protocol)
        seen = set()
        for choice in crossed(self.grid):
            for candidate in self._candidates_with({**self.settings, **choice}):
                key = (candidate.design_sha256, candidate.panel, candidate.plan.protocol.data.development)
                if key not in seen:
                    seen.add(key)
                    yield candidate

    def _candidates_with(self, settings: Mapping[str, JsonValue]) -> Iterator[Candidate]:
        """Yield each strategy as these settings leave it, and then each other specification of its own grid."""
        plan = self._plan_with(settings)
        if all(isinstance(strategy, LiveStrategy) for strategy in plan.protocol.strategies.values()):
            raise UsageError(
                "Every strategy is live, and has no weights on past dates.",
                "To try your model on them, write it as a `python` or a `tape` strategy.",
            )
        windowed = _checked_window(plan)
        design_of = designs(plan)
        for panel in self.panels or plan.protocol.panels:
            for name, strategy in plan.protocol.strategies_on(panel).items():
                if isinstance(strategy, LiveStrategy):
                    continue
                yield Candidate(plan, windowed, settings, name, panel, design_of[name])
                for specification in strategy.specifications.others if strategy.specifications else ():
                    chosen = {f"strategies.{name}.{path}": value for path, value in specification.choices.items()}
                    own = _without_grids(plan, chosen)
                    yield Candidate(
                        own, on_development_window(own), {**settings, **chosen}, name, panel, designs(own)[name]
                    )

    def _plan_with(self, settings: Mapping[str, JsonValue]) -> Plan:
        plan = self.draft.with_settings(settings) if settings else self.draft
        refuse(path_faults({PROTOCOL: plan.files[PROTOCOL]}))
        require_extras(extras_needed(plan.protocol))
        self._check_end(development_of(plan.protocol).end)
        return plan

    def _check_end(self, end: date) -> None:
        if end >= self.today:
            yesterday = self.today - timedelta(days=1)
            raise ProtocolError(f"data.development.end is {end}, which is not over.", f"End it by {yesterday}.")
        if self.frozen is None:
            return
        remedy = 'To develop on those dates, put them in protocol.json, and `prereg amend --reason "..."` first.'
        window = self.frozen.data.development
        if window is None:
            fault = "The study was frozen with no data.development, so it has no dates to develop on."
            raise IntegrityError(fault, remedy, record=fault)
        if end > window.end:
            fault = f"The frozen development window ends on {window.end}, so `develop` cannot read up to {end}."
            raise IntegrityError(fault, remedy, record=fault)


def _without_grids(plan: Plan, settings: Mapping[str, JsonValue]) -> Plan:
    """Return the plan with one specification's values, and no grid to expand again. They were validated with it."""
    no_grids = {f"strategies.{name}.grid": None for name, each in plan.protocol.strategies.items() if each.grid}
    return Plan.of({**plan.files, PROTOCOL: with_settings(plan.files[PROTOCOL], {**settings, **no_grids})})


def _checked_window(plan: Plan) -> Plan:
    """Return the plan on its development window. Its other dates, such as a split's, must suit that window too."""
    windowed = on_development_window(plan)
    moved = rules.Earlier(plan.protocol, changed_paths=("data.evaluation_start", "data.end"))
    # These are about the evaluated dates, and no trial uses them.
    protocol = windowed.protocol.model_copy(update={"windows": {}, "hypotheses": {}, "families": {}})
    faults = rules.faults(protocol, moved, rules.latest_version(), to_freeze=False)
    refuse(f"with the dates of data.development, {fault}" for fault in faults)
    return windowed
