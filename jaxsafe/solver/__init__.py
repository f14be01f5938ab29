"""What an environment's `optimum` hook works with: its job, and a builder of linear programs.

HiGHS is loaded when the first `Model` is made.
"""

from jaxsafe.solver.job import Job
from jaxsafe.solver.model import Model, by_group, previous, total

__all__ = ["Job", "Model", "by_group", "previous", "total"]
