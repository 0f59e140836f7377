"""The order of a study, and the Python API. Names load when first used, so that importing this costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prereg.artifacts.audit.outcome import Audit
    from prereg.protocol.errors import (
        DataError,
        DiskError,
        IntegrityError,
        PreregError,
        ProtocolError,
        StrategyError,
        UnavailableError,
        UsageError,
    )
    from prereg.runner.auditing import audit
    from prereg.runner.development.adopting import Adopted
    from prereg.runner.development.ranking import Trials
    from prereg.runner.exporting import Exported, export
    from prereg.runner.inspecting import Inspection, inspect
    from prereg.runner.live.decisions import Decision, Decisions
    from prereg.runner.progress import Watcher
    from prereg.runner.reproduction.grades import Reproduction
    from prereg.runner.reproduction.rerunning import reproduce
    from prereg.runner.results import Results
    from prereg.runner.status import Status
    from prereg.runner.study import Study
    from prereg.strategies.user_code.history import History

__all__ = [
    "Adopted",
    "Audit",
    "DataError",
    "Decision",
    "Decisions",
    "DiskError",
    "Exported",
    "History",
    "Inspection",
    "IntegrityError",
    "PreregError",
    "ProtocolError",
    "Reproduction",
    "Results",
    "Status",
    "StrategyError",
    "Study",
    "Trials",
    "UnavailableError",
    "UsageError",
    "Watcher",
    "audit",
    "export",
    "inspect",
    "reproduce",
]

_HOMES = {
    "Adopted": "runner.development.adopting",
    "Trials": "runner.development.ranking",
    "Decision": "runner.live.decisions",
    "Decisions": "runner.live.decisions",
    "Inspection": "runner.inspecting",
    "inspect": "runner.inspecting",
    "Exported": "runner.exporting",
    "export": "runner.exporting",
    "Audit": "artifacts.audit.outcome",
    "Reproduction": "runner.reproduction.grades",
    "audit": "runner.auditing",
    "reproduce": "runner.reproduction.rerunning",
    "History": "strategies.user_code.history",
    "Results": "runner.results",
    "Status": "runner.status",
    "Study": "runner.study",
    "Watcher": "runner.progress",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"prereg.{_HOMES.get(name, 'protocol.errors')}"), name)
