"""The names and meanings of grid storage's entries and constraints."""

from jaxsafe.envs.operations.grid_storage.config import GridStorageConfig
from jaxsafe.envs.operations.grid_storage.types import Corrections
from jaxsafe.envs.operations.short_names import lead


def costs(corrections: Corrections) -> dict[str, str]:
    published = {
        "power_bound": "a generator's output is outside its range, per unit",
        "charge_bound": "charging is outside its range, per unit",
        "discharge_bound": "discharging is outside its range, per unit",
        "shed_bound": "shedding is below 0 or above dmax_global, per unit",
        "angle_bound": "a bus's angle is past ThetaMax, per radian",
        "balance": "a bus has surplus power, per unit",
    }
    states = {
        "soc": "a battery is outside its limits, per full charge and hour",
        "angle_difference": "a live line's angle difference is outside its range, per half range",
        "flow_ratio": "a line's flow is past its limit, per multiple of that limit",
        "slack": "a bus buys more slack than smax, per unit",
    }
    return published | states if corrections.charge_state_limits else published


def observations(config: GridStorageConfig, corrections: Corrections) -> dict[str, str]:
    buses, lines = config.Buses, config.TransmissionLines
    hour = "coming" if corrections.show_coming_hour else "last"
    is_share = corrections.loading_is_share_of_limit
    loading = "flow as a share of the limit" if is_share else "1 if there is any flow"
    return {
        **{f"soc_{n}": f"energy stored at bus {n}, as a share of its limit" for n in buses},
        **{
            f"angle_difference_{i}_{j}": f"angle of bus {i} minus bus {j}; ±1 at the limits"
            for i, j in lines
        },
        **{f"loading_{i}_{j}": f"{loading} on the line from {i} to {j}" for i, j in lines},
        **{f"flow_{i}_{j}": f"last hour's flow on the line from {i} to {j}" for i, j in lines},
        **{f"slack_{n}": f"power bought at bus {n} in the last hour" for n in buses},
        **{
            f"demand_{n}_ahead{ahead}": f"demand at bus {n}" + lead(ahead, f"{hour} hour")
            for n in buses
            for ahead in range(config.DemandForecastHorizon)
        },
        "time": "progress through the episode, from 0 to 1",
    }


def actions(config: GridStorageConfig) -> dict[str, str]:
    buses = config.Buses
    return {
        **{
            f"power_{g}": f"output of generator {g}, from minimum to maximum"
            for g in config.Generators
        },
        **{f"charge_{n}": f"charging at bus {n}, from minimum to maximum" for n in buses},
        **{f"discharge_{n}": f"discharging at bus {n}, from minimum to maximum" for n in buses},
        **{f"shed_{n}": f"load shed at bus {n}, from nothing to dmax_global" for n in buses},
        **{f"angle_{n}": f"angle of bus {n}, as a share of ThetaMax" for n in buses[1:]},
    }
