"""CPO (Achiam et al., 2017): the best step in the trust region that keeps the linearised limit."""

import jax.numpy as jnp
from jax.nn import relu
from jaxtyping import Array, Bool, Float

from jaxsafe.algorithms.actor_critic import TrainState
from jaxsafe.algorithms.components.actor import Architecture
from jaxsafe.algorithms.components.moments import divide
from jaxsafe.algorithms.components.settings import Share
from jaxsafe.algorithms.on_policy.base import LinearisedConstraint
from jaxsafe.algorithms.on_policy.trust_region import (
    Gains,
    Region,
    TrustRegion,
    TrustRegionSettings,
    Vector,
    dot,
)
from jaxsafe.core.errors import InputError


def constrained_step(
    q: Array, r: Array, s: Array, violation: Array, radius: Array
) -> Float[Array, "2"]:
    """Maximise g·Δ subject to violation + b·Δ ≤ 0 and ½ Δ·FΔ ≤ radius; failing that, minimise b·Δ.

    The solution mixes x = F⁻¹g and p = F⁻¹b, and this gives their weights. q, r and s are
    x·Fx, p·Fx and p·Fp.
    """
    free = jnp.sqrt(divide(2 * radius, relu(q)))
    room = 2 * radius - divide(violation**2, s)
    # The part of x along the boundary. Rounding must not pass for one where x is parallel to p.
    along = q - divide(r**2, s)
    reach = jnp.sqrt(divide(relu(room), jnp.where(along > 1e-5 * q, along, 0)))
    on_boundary = jnp.stack([reach, -divide(violation + reach * r, s)])
    recovery = jnp.stack([0, -jnp.sqrt(divide(2 * radius, relu(s)))])
    is_free = (violation + free * r <= 0) | (s <= 0)
    return jnp.where(is_free, jnp.stack([free, 0]), jnp.where(room > 0, on_boundary, recovery))


class CPOSettings(TrustRegionSettings):
    recovery_share: Share = 1.0
    """Far over the limit, a step cuts the cost by this share of the most that it could, and seeks
    reward with the rest. At 1, as in the paper, it ignores the reward."""


class CPO(TrustRegion):
    Settings = CPOSettings

    @property
    def architecture(self) -> Architecture:
        if self.limits.count > 1:
            raise InputError(
                f"cpo takes one limit, not {self.limits.count}. Limit the total cost, or take a "
                "learner with multipliers, such as trpo-lag."
            )
        return super().architecture

    def step(self, region: Region, state: TrainState, constraint: LinearisedConstraint) -> Vector:
        (violation,) = constraint.violation
        g, b = region.gradient(lambda gains: gains[0]), region.gradient(lambda gains: gains[1])
        x, p = region.natural(g), region.natural(b)
        curved = region.fisher(x)
        products = dot(x, curved), dot(p, curved), dot(p, region.fisher(p))
        share, reach = self.settings.recovery_share, jnp.sqrt(2 * region.radius * relu(products[2]))
        asked = jnp.where(share < 1, jnp.minimum(violation, share * reach), violation)
        of_x, of_p = constrained_step(*products, asked, region.radius)
        step = of_x * x + of_p * p

        def is_good(gains: Gains) -> Bool[Array, ""]:
            return (gains[1] <= relu(-violation)) & ((gains[0] >= 0) | (violation > 0))

        return region.search(step, is_good)
