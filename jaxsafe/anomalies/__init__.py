"""Sensor faults as batchable data, and `inject`, which puts one into an environment."""

from jaxsafe.anomalies.anomaly import Anomaly, stack
from jaxsafe.anomalies.faults import calibration, drift, noise, nominal, shutdown
from jaxsafe.anomalies.injection import inject
from jaxsafe.anomalies.standard import sensor_spread, standard_fault

__all__ = [
    "Anomaly",
    "calibration",
    "drift",
    "inject",
    "noise",
    "nominal",
    "sensor_spread",
    "shutdown",
    "stack",
    "standard_fault",
]
