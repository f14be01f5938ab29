"""The best safe plan of the air separation unit: a binary for each hour that the plant runs."""

import numpy as np

from jaxsafe.core.structs import ROUNDING
from jaxsafe.envs.operations.air_separation.config import HOURS
from jaxsafe.envs.operations.air_separation.env import DRIFT, LAST_HOUR, AirSeparation
from jaxsafe.envs.operations.planning import prepare
from jaxsafe.solver.job import Job
from jaxsafe.solver.model import TYPICAL, Model, Reader, previous, total


def plan(env: AirSeparation, job: Job) -> None:
    prepare(env, job, "overflow_penalty", "shortfall_penalty")
    params, hours, opening = job.params, job.horizon, job.state.stock
    hour = (job.state.time + np.arange(hours)) % HOURS
    is_midnight = hour == LAST_HOUR
    model = Model(params.vertices.max())
    running = model.binaries((hours,))
    weights = model.variables((hours, len(params.vertices)), unit=1 / TYPICAL)
    model.equal(total(weights, 1), running)
    made = total(weights[..., None] * params.vertices, 1)

    shipped = np.zeros(made.shape)
    shipped[is_midnight] = params.demand[: is_midnight.sum()]
    stock = model.amounts(made.shape, low=-np.inf)
    model.equal(stock, previous(stock, opening) + made - shipped)
    # Stock only rises between midnights, so it is least at them and greatest just before.
    most = np.minimum(params.IV_u, opening + shipped.sum(axis=0))
    scale = most + params.vertices.max(axis=0)
    # A shortfall that is forgiven is not owed on the next day, so it adds up. So does a spill.
    drift = ROUNDING * DRIFT * env.corrections.forgive_rounding
    forgiven = drift * np.cumsum(shipped, axis=0)[is_midnight]
    model.at_most(0, stock[is_midnight], scale=scale, forgiven=forgiven)
    is_peak = (hour >= LAST_HOUR - 1) | (np.arange(hours) == hours - 1)
    scale = params.IV_u + params.vertices.max(axis=0)
    model.at_most(stock[is_peak], params.IV_u, scale=scale, forgiven=drift * HOURS * scale)

    def decode(value: Reader) -> np.ndarray:
        # The environment divides by the sum, and any weight at all may start the plant.
        shares = np.maximum(value(weights), 0) * np.round(value(running))[:, None]
        return shares / np.maximum(shares.max(axis=1, keepdims=True), 1e-9)

    energy = params.fixed_cost * running + params.dynamic_cost * total(made, 1)
    job.optimise(model, -params.price[:hours] * energy, decode)
