"""The conformance suite for environments, ours and yours."""

from jaxsafe.testing.conformance import CHECKS, ConformanceError, check_env

__all__ = ["CHECKS", "ConformanceError", "check_env"]
