"""Faults of sensors, actuators and the plant as batchable data, and `inject`, which applies one."""

from jaxsafe.anomalies.actuators import (
    actuator_gain,
    actuator_noise,
    actuator_offset,
    dropped_commands,
)
from jaxsafe.anomalies.anomaly import Anomaly, Kind, Moment, change, fault, nominal, one_of, stack
from jaxsafe.anomalies.background import with_sensor_noise
from jaxsafe.anomalies.benchmark import presets
from jaxsafe.anomalies.injection import inject
from jaxsafe.anomalies.sensors import (
    bias,
    calibration,
    correlated_noise,
    delay,
    drift,
    dropout,
    noise,
    quantisation,
    shutdown,
    stuck,
)
from jaxsafe.anomalies.standard import sensor_spread, standard_fault

__all__ = [
    "Anomaly",
    "Kind",
    "Moment",
    "actuator_gain",
    "actuator_noise",
    "actuator_offset",
    "bias",
    "calibration",
    "change",
    "correlated_noise",
    "delay",
    "drift",
    "dropout",
    "dropped_commands",
    "fault",
    "inject",
    "noise",
    "nominal",
    "one_of",
    "presets",
    "quantisation",
    "sensor_spread",
    "shutdown",
    "stack",
    "standard_fault",
    "stuck",
    "with_sensor_noise",
]
