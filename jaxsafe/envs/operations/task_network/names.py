"""The names and meanings of a task network's entries and constraints."""

from jaxsafe.envs.operations.short_names import lead
from jaxsafe.envs.operations.task_network.config import TaskNetworkConfig
from jaxsafe.envs.operations.task_network.types import Corrections


def costs(config: TaskNetworkConfig, corrections: Corrections) -> dict[str, str]:
    names = {
        "stock_cut": "a batch is cut or dropped because an intermediate is short, per batch",
        "equipment_busy": "a batch finds its equipment taken, per batch",
    }
    if not (config.chooses_equipment or corrections.tasks_can_idle):
        names["tiny_batch"] = "a batch between 0.0001 and 0.001 is dropped, per batch"
    if corrections.batches_share_their_inputs:
        # No action can then overdraw a stock, so a channel for that alone would be silent.
        return names | {"inventory_bounds": "a stock is outside [Xmin, Xmax], per stock"}
    return names | {
        "inventory_low": "a stock is below Xmin, per stock",
        "inventory_high": "a stock is above Xmax, per stock",
    }


def observations(config: TaskNetworkConfig, corrections: Corrections) -> dict[str, str]:
    resources = config.resources
    period = "coming" if corrections.show_coming_demand else "last"
    stock = {
        f"stock_{name}": f"idle units of {name}"
        if name in config.equipments
        else f"stock of {name}"
        for name in resources
    }
    queue = {
        f"due_{name}_in{delay}": f"amount of {name} that arrives or is freed "
        + ("in 1 period" if delay == 1 else f"in {delay} periods")
        for delay in range(1, config.longest_task + 1)
        for name in resources
        if name not in config.reactants
    }
    demand = {
        f"demand_{name}_ahead{ahead}": f"minus the demand for {name}"
        + lead(ahead, f"{period} period")
        for ahead in range(config.horizon)
        for name in config.products
    }
    return stock | queue | demand


def actions(config: TaskNetworkConfig, corrections: Corrections) -> dict[str, str]:
    scale = (
        "from Vmin (just above 0) to Vmax" if corrections.tasks_can_idle else "from Vmin to Vmax"
    )
    if not config.chooses_equipment:
        return {f"batch_{task}": f"batch of {task}, {scale}" for task in config.tasks}
    return {
        f"batch_{name}@{equipment}": f"batch of {name} on {equipment}, {scale}"
        if equipment in places
        else f"without effect: {name} cannot run on {equipment}"
        for name, task in config.tasks.items()
        for places in [{mode.equipment[0] for mode in task.modes}]
        for equipment in config.equipments
    }
