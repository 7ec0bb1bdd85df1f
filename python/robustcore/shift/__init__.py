"""How a model will do on shifted data: an empirical line, a model that explains it, and bounds."""

from robustcore.shift._bounds import LossBound, earth_mover_bound, total_variation_bound
from robustcore.shift._distances import earth_mover_distance, total_variation_distance
from robustcore.shift._line import AccuracyLine, Prediction, fit_line
from robustcore.shift._toy import Simulation, ToyShift

__all__ = [
    "AccuracyLine",
    "LossBound",
    "Prediction",
    "Simulation",
    "ToyShift",
    "earth_mover_bound",
    "earth_mover_distance",
    "fit_line",
    "total_variation_bound",
    "total_variation_distance",
]
