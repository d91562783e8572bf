"""Studies: the significance test, explanations of the model, the report, and simulated logbooks."""

from xiphias.studies.api import study
from xiphias.studies.result import Study
from xiphias.studies.simulation import simulate
from xiphias.studies.weights import garson, olden

__all__ = ["Study", "garson", "olden", "simulate", "study"]
