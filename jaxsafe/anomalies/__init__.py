"""Faults of sensors, actuators and the plant as batchable data, and `inject`, which applies one."""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
