"""Datasets of processes whose distributions are known, made without any environment."""

import numpy as np

from jaxsafe import Dataset


def dataset(obs, action=None, lengths=None):
    obs = np.asarray(obs, np.float32)
    episodes, steps = len(obs), obs.shape[1] - 1
    zeros = np.zeros((episodes, steps))
    return Dataset(
        obs=obs,
        clean_obs=obs,
        action=zeros.astype(np.int32) if action is None else np.asarray(action),
        reward=zeros,
        cost=zeros,
        anomalous=zeros > 0,
        differs=zeros > 0,
        length=np.full(episodes, steps) if lengths is None else np.asarray(lengths),
        terminated=np.zeros(episodes, bool),
        failed=np.zeros(episodes, bool),
        anomaly=np.full(episodes, "nominal"),
        onset=np.full(episodes, -1),
        mask=np.zeros((episodes, obs.shape[2]), bool),
    )


def autoregression(seed, episodes, steps, sensors=3, keep=0.7):
    """x' = keep x + a standard normal draw + the action, 0 or 1, which moves sensor 0 alone."""
    rng = np.random.default_rng(seed)
    obs, action = (
        rng.normal(size=(episodes, steps + 1, sensors)),
        rng.integers(2, size=(episodes, steps)),
    )
    for t in range(steps):
        obs[:, t + 1] += keep * obs[:, t]
        obs[:, t + 1, 0] += action[:, t]
    return obs, action
