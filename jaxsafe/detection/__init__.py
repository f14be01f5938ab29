"""Anomaly detectors, alarms on their scores, and the metrics that evaluate them."""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
