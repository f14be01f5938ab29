"""Seeded task networks of any size.

Tasks come in lines of three: one makes an intermediate, and two compete for it and for a reactor.
Nothing is in stock at the start, and stores hold about two batches. So orders have to be made
ahead, but not far ahead. Batches have no least size: under published rules a task with one cannot
idle, and no plan would be safe.
"""

from typing import Any

from jaxsafe.core.errors import whole_number
from jaxsafe.envs.operations.draws import Draws
from jaxsafe.envs.operations.task_network.parts import FLOWS

DEFAULT_TASKS = 3
MAX_TASKS = 400
PERIODS = 30
FIRST_ORDER = 7

# For each task of a line: its periods, the equipment that it needs, and that to choose from.
# The two consumers share one reactor. Side by side, published rules would let both spend the same
# stock, and the optimum would take very long to prove.
_ROLES = (
    ("mix", 1, ("mixer",), ("mixer", "still")),
    ("react", 2, ("reactor", "still"), ("reactor",)),
    ("refine", 2, ("reactor",), ("reactor",)),
)


def generate_instance(size: int | None, seed: int, *, choose_equipment: bool) -> dict[str, Any]:
    """An instance with `size` tasks."""
    count = whole_number("size", DEFAULT_TASKS if size is None else size, least=2, most=MAX_TASKS)
    draws = Draws(seed)
    groups = ("reactants", "intermediates", "products", "equipments", "tasks", "demand")
    plant: dict[str, Any] = {group: {} for group in groups}
    for number in range(count):
        line, place = divmod(number, len(_ROLES))
        name, periods, needed, options = _ROLES[place]
        feed, base, product = f"feed_{number}", f"base_{line}", f"product_{number}"
        plant["reactants"][feed] = _store(20, 100) | {"cost": -draws.number(0.2, 0.5)}
        if place == 0:
            plant["intermediates"][base] = _store(0, draws.whole(45, 55))
            plant["equipments"] |= {
                f"{x}_{line}": _store(1, 1) for x in ("mixer", "reactor", "still")
            }
            output, recipe = base, _recipe(raws={feed: 1}, int_prod={base: draws.number(0.85, 1)})
        else:
            plant["products"][product] = _store(0, draws.whole(40, 50)) | {
                "cost": draws.number(2, 4)
            }
            plant["demand"][product] = _orders(draws)
            share, made = draws.number(0.6, 0.8), {product: draws.number(0.85, 1)}
            inputs = {"raws": {feed: round(1 - share, 2)}, "int_react": {base: share}}
            output, recipe = product, _recipe(**inputs, prods=made)

        equipment = [f"{x}_{line}" for x in (options if choose_equipment else needed)]
        ranges = [(0, draws.whole(22, 28)) for _ in equipment]
        if choose_equipment:
            smallest, largest = (
                dict(zip(equipment, x, strict=True)) for x in zip(*ranges, strict=True)
            )
            timing: dict[str, Any] = {"p": {output: periods}, "Vmin": smallest, "Vmax": largest}
        else:
            timing = {"tau": periods, "Vmin": ranges[0][0], "Vmax": ranges[0][1]}
        plant["tasks"][f"{name}_{line}"] = {
            **timing,
            **recipe,
            "equipments": _listed(equipment),
            "utilities": {"power": draws.number(0.5, 1.5), "steam": draws.number(0.2, 1)},
        }
    plant["utility_costs"] = {
        name: {str(t): draws.number(0.05, 0.3) for t in range(1, PERIODS + 1)}
        for name in ("power", "steam")
    }
    return plant


def _store(opening: int, most: int) -> dict[str, float]:
    return {"X0": opening, "Xmin": 0, "Xmax": most}


def _listed(names: Any) -> dict[str, str]:
    return {str(index): name for index, name in enumerate(names)}


def _recipe(**flows: dict[str, float]) -> dict[str, Any]:
    recipe: dict[str, Any] = {}
    for listed, amounts, _, _ in FLOWS:
        recipe |= {listed: _listed(flows.get(listed, {})), amounts: flows.get(listed, {})}
    return recipe


def _orders(draws: Draws) -> dict[str, float]:
    """An order in about two periods of every five, written negative."""
    return {
        str(t): -draws.number(7, 16, 1) if t >= FIRST_ORDER and draws.number(0, 1) < 0.4 else 0
        for t in range(1, PERIODS + 1)
    }
