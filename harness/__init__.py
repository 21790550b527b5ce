"""Every command of `hairpin` as a typed Python call."""

from typing import TYPE_CHECKING

from ..scenarios.lazy import lazy_attributes

_HOMES = {
    "Replay": "commands.replay",
    "Results": "report.results",
    "compare": "commands.search",
    "dry_run": "commands.search",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "import_sessions": "commands.import_sessions",
    "list_available": "commands.listing",
    "make_report": "commands.report",
    "replay": "commands.replay",
    "resume": "commands.search",
    "run": "commands.search",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .commands.evaluate import evaluate as evaluate
    from .commands.export import export as export
    from .commands.import_sessions import import_sessions as import_sessions
    from .commands.listing import list_available as list_available
    from .commands.replay import Replay as Replay
    from .commands.replay import replay as replay
    from .commands.report import make_report as make_report
    from .commands.search import compare as compare
    from .commands.search import dry_run as dry_run
    from .commands.search import resume as resume
    from .commands.search import run as run
    from .report.results import Results as Results
else:
    __getattr__ = lazy_attributes(__name__, _HOMES)
