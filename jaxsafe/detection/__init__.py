"""Anomaly detectors, alarms on their scores, and the metrics that judge them."""

from jaxsafe.detection.alarms import Alarm, Signal, calibrate
from jaxsafe.detection.detector import Detector, Score
from jaxsafe.detection.fallback import with_fallback
from jaxsafe.detection.metrics import Estimate, matched_auroc, within_episode_auc
from jaxsafe.detection.registry import DETECTORS, fit

__all__ = [
    "DETECTORS",
    "Alarm",
    "Detector",
    "Estimate",
    "Score",
    "Signal",
    "calibrate",
    "fit",
    "matched_auroc",
    "with_fallback",
    "within_episode_auc",
]
