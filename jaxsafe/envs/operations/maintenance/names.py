"""The names and meanings of the maintenance problem's entries and constraints."""

from jaxsafe.envs.operations.maintenance.config import MaintenanceConfig
from jaxsafe.envs.operations.maintenance.types import Corrections
from jaxsafe.envs.operations.short_names import short_names


def costs(corrections: Corrections) -> dict[str, str]:
    early = "per day too soon" if corrections.charge_days_early else "per day of age"
    return {
        "maintenance_duration": "a service is broken off or prolonged",
        "overdue_maintenance": "a service is due and not requested, per day late",
        "early_maintenance": f"a service is requested before it is allowed, {early}",
        "production_in_maintenance": "a compressor is asked for a service and for gas, per tonne",
        "demand_mismatch": "supply misses demand by more than the tolerance, per tonne",
    }


def _each(config: MaintenanceConfig, prefix: str, meaning: str) -> dict[str, str]:
    names = [compressor.comp_id for compressor in config.compressors]
    parts = short_names(names, range(len(names)))
    return {f"{prefix}_{part}": meaning.format(name) for name, part in parts.items()}


def observations(config: MaintenanceConfig) -> dict[str, str]:
    days = ["today", *(f"on day {ahead} from today" for ahead in range(1, config.window))]
    return {
        **{f"demand_ahead{ahead}": f"tonnes wanted {day}" for ahead, day in enumerate(days)},
        **{f"price_ahead{ahead}": f"price of a kWh {day}" for ahead, day in enumerate(days)},
        **_each(config, "days_left", "days of service that {} still has to go"),
        **_each(config, "age", "days since {} was last serviced"),
        **_each(config, "may_service", "1 if a service of {} may begin, otherwise 0"),
    }


def actions(config: MaintenanceConfig) -> dict[str, str]:
    return {
        **_each(config, "service", "above 0.5 to service {} today"),
        **_each(config, "load", "output of {}, as a share of its capacity"),
        "purchase": "gas bought, as a share of max_purchase",
    }
