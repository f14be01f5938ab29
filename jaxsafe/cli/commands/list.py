"""`jaxsafe list`."""

from functools import partial

import jaxsafe
from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_table


def list_envs() -> Output:
    """List the environments."""
    from jaxsafe.reports.descriptions import summary

    rows = [(env_id, summary(env_id)) for env_id in jaxsafe.list_envs()]
    data = [{"id": env_id, "summary": text} for env_id, text in rows]
    return Output(data, partial(print_table, "Environments", ["Id", "Problem"], rows))
