"""Two anomaly detectors, one in JAX and one in NumPy, judged beside a bundled one.

python own_detector.py
jaxsafe detect UC-v0 --policy heuristic --import own_detector.py --detector mahalanobis
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxsafe
from jaxsafe import detection


class ChangeSize(detection.Detector):
    """How many standard deviations each sensor's change lies from its nominal mean."""

    def learn(self, episodes: jaxsafe.Dataset, key: jax.Array) -> dict[str, Any]:
        changes = np.diff(episodes.obs, axis=1)[episodes.valid]
        return {"mean": changes.mean(axis=0), "std": changes.std(axis=0) + 1e-6}

    def surprise(
        self, key: jax.Array, memory: Any, before: jax.Array, command: jax.Array, after: jax.Array
    ) -> tuple[jax.Array, Any]:
        return jnp.abs(after - before - self.weights["mean"]) / self.weights["std"], memory


class Mahalanobis:
    """Any object with these two methods will do, as will a model of scikit-learn or PyOD."""

    def fit(self, x: np.ndarray) -> None:
        self.mean = x.mean(axis=0)
        self.precision = np.linalg.inv(np.cov(x.T) + 1e-4 * np.eye(x.shape[1]))

    def score(self, x: np.ndarray) -> np.ndarray:
        return (((x - self.mean) @ self.precision) * (x - self.mean)).sum(axis=1)


detection.register("change-size", ChangeSize)
detection.register("mahalanobis", detection.host_detector(Mahalanobis()))


def balance(key: jax.Array, obs: jax.Array) -> jax.Array:
    return (obs[2] + 0.5 * obs[3] > 0).astype(int)


def main() -> jaxsafe.Detection:
    env, params = jaxsafe.make("CartPole-v1", max_steps_in_episode=60)
    detectors = ["change-size", "mahalanobis", "linear"]
    found = jaxsafe.detect(env, params, balance, jax.random.key(0), detectors=detectors, onset=20)
    print(found)
    return found


if __name__ == "__main__":
    main()
