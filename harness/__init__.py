"""Every command of `hairpin` as a typed Python call."""

from typing import TYPE_CHECKING

from ..scenarios.lazy import lazy_attributes

_HOMES = {
    "Actor": "simulator.observation",
    "Calibration": "commands.calibrate",
    "Census": "simulator.census",
    "Diagnosis": "commands.doctor",
    "Explained": "explaining.result",
    "Faults": "images.faults",
    "ImageInputs": "images.subject",
    "Observation": "simulator.observation",
    "Regression": "regression.result",
    "Replay": "commands.replay",
    "Results": "report.results",
    "Retraining": "images.retrain",
    "Selection": "images.select",
    "SelectorComparison": "images.compare",
    "calibrate": "commands.calibrate",
    "census": "commands.census",
    "compare": "commands.search",
    "compare_selectors": "images.compare",
    "doctor": "commands.doctor",
    "dry_run": "commands.search",
    "evaluate": "commands.evaluate",
    "explain": "commands.explain",
    "export": "commands.export",
    "find_faults": "images.faults",
    "import_sessions": "commands.import_sessions",
    "list_available": "commands.listing",
    "make_report": "commands.report",
    "read_census": "commands.census",
    "regress": "commands.regress",
    "replay": "commands.replay",
    "report_selection": "images.faults",
    "resume": "commands.search",
    "retrain": "images.retrain",
    "run": "commands.search",
    "select_images": "images.select",
    "show_recording": "commands.recording",
    "train_oracle": "commands.regress",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .commands.calibrate import Calibration as Calibration
    from .commands.calibrate import calibrate as calibrate
    from .commands.census import census as census
    from .commands.census import read_census as read_census
    from .commands.doctor import Diagnosis as Diagnosis
    from .commands.doctor import doctor as doctor
    from .commands.evaluate import evaluate as evaluate
    from .commands.explain import explain as explain
    from .commands.export import export as export
    from .commands.import_sessions import import_sessions as import_sessions
    from .commands.listing import list_available as list_available
    from .commands.recording import show_recording as show_recording
    from .commands.regress import regress as regress
    from .commands.regress import train_oracle as train_oracle
    from .commands.replay import Replay as Replay
    from .commands.replay import replay as replay
    from .commands.report import make_report as make_report
    from .commands.search import compare as compare
    from .commands.search import dry_run as dry_run
    from .commands.search import resume as resume
    from .commands.search import run as run
    from .explaining.result import Explained as Explained
    from .images.compare import SelectorComparison as SelectorComparison
    from .images.compare import compare_selectors as compare_selectors
    from .images.faults import Faults as Faults
    from .images.faults import find_faults as find_faults
    from .images.faults import report_selection as report_selection
    from .images.retrain import Retraining as Retraining
    from .images.retrain import retrain as retrain
    from .images.select import Selection as Selection
    from .images.select import select_images as select_images
    from .images.subject import ImageInputs as ImageInputs
    from .regression.result import Regression as Regression
    from .report.results import Results as Results
    from .simulator.census import Census as Census
    from .simulator.observation import Actor as Actor
    from .simulator.observation import Observation as Observation
else:
    __getattr__ = lazy_attributes(__name__, _HOMES)
