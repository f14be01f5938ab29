"""Checks for environments, ours and yours: the conformance suite, and a search for cheats."""

from jaxsafe.testing.conformance import CHECKS, ConformanceError, check_env
from jaxsafe.testing.search import search_actions

__all__ = ["CHECKS", "ConformanceError", "check_env", "search_actions"]
