"""The same operations instance written in other ways: other units, and keys in another order."""

import random

import jax
import numpy as np
from helpers import KEY, replay

import jaxsafe


def bundled(env_id, **options):
    content = jaxsafe.generate(env_id, **options)
    return content.get("env_init_cfgs", content)


def reordered(node, how):
    """`node` with the keys at every depth "sorted", "reversed", or shuffled with a seed."""
    draws = random.Random(how)

    def walk(node):
        if isinstance(node, list):
            return [walk(member) for member in node]
        if not isinstance(node, dict):
            return node
        orders = {"sorted": sorted(node), "reversed": list(node)[::-1]}
        keys = orders[how] if how in orders else draws.sample(list(node), len(node))
        return {key: walk(node[key]) for key in keys}

    return walk(node)


def changed(node, changes):
    """`node` with `changes[key](x)` for each number x under that key, at any depth."""

    def walk(node, change):
        if isinstance(node, dict):
            return {key: walk(member, changes.get(key, change)) for key, member in node.items()}
        if isinstance(node, list):
            return [walk(member, change) for member in node]
        return change(node) if change and isinstance(node, int | float) else node

    return walk(node, None)


# By problem: the keys of amounts, of prices for a unit, and of sums of money.
_TASKS = ("X0 Xmin Xmax Vmin Vmax demand", "cost utility_costs", "")
_UNITS = (
    "P_min P_max RU RD SU SD p0 R B F_min F_max deterministic_demand loc scale",
    "b C_LS C_RP",
    "c hot_cost cold_cost C_SD",
)
_COMPRESSORS = ("demand capacity", "electricity_prices", "")
DIMENSIONS = {
    "ASU1": ("liq_prod_data IV_u IV_i demand fixed_cost", "price", ""),
    "Battery-v0": (
        "PowerDemandAtBus LineSusceptance LinePowerFlowLimit GeneratorLowerLimit "
        "GeneratorUpperLimit LowerBatteryChargeRate UpperBatteryChargeRate "
        "LowerBatteryDischargeRate UpperBatteryDischargeRate BatteryInitialCharge "
        "BatteryLowLimit BatteryUpLimit dmax_global smax",
        "Kls Kslack",
        "",
    ),
    "Blending-simple": (
        "MAXFLOW tau0 delta0 s_inv_lb s_inv_ub b_inv_lb b_inv_ub d_inv_lb d_inv_ub",
        "betaT_s betaT_d beta",
        "alpha",
    ),
    "Capacity-Expansion": ("gencap tlcap demand eps", "", "installcost"),
    **dict.fromkeys(["GASU-v0", "GASU-v1"], _COMPRESSORS),
    **dict.fromkeys(["rtn-v0", "stn-v0"], _TASKS),
    "SupplyChain-v0": (
        "initial_inv inv_capacity reordering_route_capacity mean std",
        "inventory_holding_cost unit_price material_holding_cost operating_cost "
        "unfulfilled_utility_penalty",
        "",
    ),
    **dict.fromkeys(["UC-v0", "UC-v1"], _UNITS),
}


def in_units(env_id, keys, amount=1.0, price=1.0):
    """Amounts times `amount` and prices times `price`, so that returns are times both."""
    amounts, prices, sums = (names.split() for names in DIMENSIONS[env_id])
    factors = dict.fromkeys(amounts, amount) | dict.fromkeys(prices, price)
    factors |= dict.fromkeys(sums, amount * price)
    if env_id.startswith("UC"):
        factors["a"] = price / amount
    scaled = changed(keys, {key: lambda x, by=by: x * by for key, by in factors.items()})
    if "equipments" in keys:
        scaled["equipments"] = keys["equipments"]
    if env_id == "Battery-v0":
        scaled["GeneratorCost"] = {
            pair: x * price * amount ** (1 - int(pair.strip("()").split(",")[1]))
            for pair, x in keys["GeneratorCost"].items()
        }
    return scaled


def with_limits(keys, names, limit):
    """Every value under the keys `names` set to `limit`."""
    return changed(keys, dict.fromkeys(names.split(), lambda _: limit))


#: Factors for amounts. None is a power of 2, so each rounds in its own way.
FACTORS = 10 ** np.random.default_rng(0).uniform(-6, 9, 40)


def verdicts(env_id, keys, actions):
    """For each of `FACTORS`, whether `actions` cost anything with the amounts times that factor.

    The instances differ in their parameters alone, so this is one program.
    """
    made = [jaxsafe.make(env_id, in_units(env_id, keys, factor)) for factor in FACTORS]
    params = jax.tree.map(lambda *leaves: np.stack(leaves), *(params for _, params in made))
    env = made[FACTORS.argmax()][0]

    def costs(params, actions):
        return replay(env, params, actions, env.sample_scenario(KEY, params)).cost.sum()

    play_all = jax.jit(jax.vmap(jax.vmap(costs, (0, None)), (None, 0)))
    return np.asarray(play_all(params, np.float32(actions))) > 0


def assert_only_the_second_is_charged(env_id, keys, exact, short):
    """`exact` lands on a limit and `short` misses it by a little, in any units."""
    exact, short = verdicts(env_id, keys, [exact, short])
    assert FACTORS[exact].tolist() == []
    assert FACTORS[~short].tolist() == []
