"""`jaxsafe solve`."""

from pathlib import Path
from typing import Annotated

import typer

import jaxsafe
from jaxsafe.cli import options
from jaxsafe.cli.program import Output
from jaxsafe.core.errors import whole_number
from jaxsafe.storage.files import write_json


def solve(
    env_id: options.EnvId,
    config: options.ConfigFile = None,
    rules: options.Rules = "corrected",
    *,
    scenarios: options.Scenarios,
    split: options.Split = None,
    seed: Annotated[
        int, typer.Option(metavar="S", help="Draws the scenario of a random instance.")
    ] = 0,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="Then the best plan so far is given.")
    ] = 300,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the plan there, as JSON.")
    ] = None,
    overwrite: options.OverwriteFile = False,
) -> Output:
    """Find the best return at zero cost, with the scenario known in advance."""
    import jax

    from jaxsafe.core.env import version_of
    from jaxsafe.evaluation.optima import FORMAT_VERSION, plan_record
    from jaxsafe.solver.solve import require_solvable

    source = scenarios.parse()
    split = "test" if split is None and source is not None else split
    env, params = jaxsafe.make(env_id, config, rules=rules, scenarios=source, split=split)
    require_solvable(env)
    if out is not None:
        options.check_file(out, overwrite)
    scenario = env.sample_scenario(jax.random.key(whole_number("seed", seed, least=0)), params)
    plan = jaxsafe.solve(env, params, scenario, time_limit=time_limit)
    days = env.spec.scenarios
    record = {
        "format_version": FORMAT_VERSION,
        **{"id": env_id, "env_version": version_of(env), "rules": rules},
        "instance_name": env.spec.instance,
        **({"scenarios": days["name"], "split": split} if days else {}),
        **{"cost": plan.cost, "gap": plan.gap, "seconds": round(plan.seconds, 2)},
        "knows_future": env.is_random(params),
        **({"caveat": env.bound_caveat} if env.bound_caveat else {}),
        **plan_record(plan),
        "action_names": env.action_names,
        "scenario": {name: draws.tolist() for name, draws in scenario.items()},
    }
    if out is not None:
        with options.new_file(out, overwrite):
            write_json(out, record)
    lines = [
        f"{env_id}{f', {rules} rules' * env.spec.has_rules}, {env.spec.origin}",
        f"Return  {plan.value:,.2f} at cost {plan.cost:.2g}, replayed in the environment",
    ]
    if record["bound"] is None:
        lines.append(f"Bound   none, so the plan is not proven, after {plan.seconds:.1f} s")
    else:
        lines.append(f"Bound   {plan.bound:,.2f}  {env.bound_caveat}".strip())
        verdict = "proven" if plan.proven else "not proven"
        lines.append(f"Gap     {plan.gap:.3%}: {verdict}, after {plan.seconds:.1f} s")
    if record["knows_future"]:
        lines.append(
            f"The plan knows the scenario of seed {seed} in advance, which no policy does."
        )
    lines.append(f"The plan is in {out}." if out else "--out FILE or --json gives the actions.")
    return Output(record, "\n".join(lines))
