"""`record`: whole episodes of a policy, nominal and anomalous, with their labels."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PRNGKeyArray, Shaped

from jaxsafe.anomalies import logs
from jaxsafe.anomalies.anomaly import Anomaly, nominal, stack
from jaxsafe.anomalies.injection import NEVER, Injected, inject
from jaxsafe.core.env import Env, entry_names, version_of
from jaxsafe.core.errors import InputError, suggestion, whole_number
from jaxsafe.core.policy import PolicyLike
from jaxsafe.core.rollout import rollout
from jaxsafe.core.shield import Shielded, without_shield
from jaxsafe.core.wrappers import layers

NOMINAL_NAME = "nominal"
MAX_ENTRIES = 10**9

_LABELS = ("anomalous", "differs", "faulty_sensors", "onset")
RECORDED_INFO = (*_LABELS, "final_observation", "clean_observation", "failed")


@dataclass(frozen=True, repr=False)
class Dataset:
    """Episodes, padded with zeros. Column t - 1 is step t, which leads to `obs[:, t]`."""

    obs: Float[np.ndarray, "episodes steps+1 *obs"]
    clean_obs: Float[np.ndarray, "episodes steps+1 *obs"]
    #: As commanded.
    action: Shaped[np.ndarray, "episodes steps *action"]
    reward: Float[np.ndarray, "episodes steps"]
    cost: Float[np.ndarray, "episodes steps"]
    #: Whether the step comes after the onset.
    anomalous: Bool[np.ndarray, "episodes steps"]
    #: Whether the anomaly changed anything at that step.
    differs: Bool[np.ndarray, "episodes steps"]
    length: Int[np.ndarray, " episodes"]
    terminated: Bool[np.ndarray, " episodes"]
    failed: Bool[np.ndarray, " episodes"]
    #: The name of each episode's anomaly, or "nominal".
    anomaly: Shaped[np.ndarray, " episodes"]
    #: The last nominal step, which may lie past the end; -1 without an anomaly.
    onset: Int[np.ndarray, " episodes"]
    #: The sensors that were hit.
    mask: Bool[np.ndarray, "episodes ..."]
    #: Names of the entries, and what was recorded.
    about: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_arrays(
        cls,
        observations: Any,
        actions: Any = None,
        *,
        episodes: Any = None,
        onsets: Any = None,
        anomalies: Any = None,
        rewards: Any = None,
        costs: Any = None,
        sensor_names: Sequence[str] | None = None,
    ) -> Self:
        """Make a dataset of your own logs, for `detection.fit`, `detect_logs` and `save_dataset`.

        Args:
            observations: `[rows, sensors]`; or by episode, as `[episodes, rows, sensors]` or a
                list of arrays. An episode's row 0 is its first observation.
            actions: Laid out alike. Each follows the observation in its row, so an episode's last
                is not read, and may be left out. One column of whole numbers below 64 is discrete.
            episodes: For each row, its episode's number or name. By default all rows are one.
            onsets: For each episode, its last nominal row; -1, None or NaN if it is nominal.
            anomalies: For each episode, the name of its anomaly.
            rewards: Laid out as the actions.
            costs: Laid out as the actions.
            sensor_names: By default a data frame's columns, or obs_0, obs_1 and so on.
        """
        observations, columns = logs.by_column(observations)
        numbers = logs.numbering(observations, episodes)
        parts = logs.split_episodes("observations", observations, numbers)
        parts = [part.reshape(len(part), 1) if part.ndim == 1 else part for part in parts]
        length = np.array([len(part) - 1 for part in parts], np.int32)
        count, steps, sensors = len(parts), int(length.max()), math.prod(parts[0].shape[1:])
        if not 0 < sensors <= logs.MAX_SENSORS:
            raise InputError(f"observations: has {sensors:,} sensors, not 1 to {logs.MAX_SENSORS}.")
        if steps < 1 or length.min() < 0:
            raise InputError("observations: an episode needs two rows or more to make a step.")
        if (entries := count * steps * sensors) > logs.MAX_ENTRIES:
            raise InputError(
                f"observations: padded to the longest episode, it has {entries:,} entries; the "
                f"limit is {logs.MAX_ENTRIES:,}. Leave some out, or split the longest episodes."
            )
        usual = [f"obs_{n}" for n in range(sensors)] if columns is None else columns
        names = np.ravel(usual if sensor_names is None else sensor_names).tolist()
        if len(names) != sensors:
            raise InputError(f"sensor_names: has {len(names)} names for {sensors} sensors.")

        def series(name: str, values: Any, *shape: int) -> np.ndarray:
            if values is None:
                return np.zeros((count, steps, *shape), np.float32)
            is_short = numbers is not None and count == 1
            own = logs.split_episodes(name, *([values], None) if is_short else (values, numbers))
            whole = logs.padded(name, logs.as_steps(name, own, length), steps)
            if not shape and whole.shape[2:] not in ((), (1,)):
                raise InputError(f"{name}: must have one number in each row.")
            return whole if shape else whole.reshape(count, steps)

        obs = logs.padded("observations", parts, steps + 1)
        onset = logs.checked_onsets(onsets, count, numbers)
        kind: Any = logs.ANOMALY_NAME if anomalies is None else np.asarray(anomalies).astype(str)
        if anomalies is not None and onsets is None:
            raise InputError("anomalies: needs onsets, which are 0 for a fault from the start.")
        kind = logs.per_episode("anomalies", kind, count, numbers)
        kind = np.where(onset < 0, NOMINAL_NAME, kind)
        if ((kind == NOMINAL_NAME) & (onset >= 0)).any():
            raise InputError(f"anomalies: an episode named {NOMINAL_NAME} has an onset.")
        step = 1 + np.arange(steps)
        anomalous = (onset[:, None] >= 0) & (step > onset[:, None]) & (step <= length[:, None])
        given = {"reward": rewards, "cost": costs, "onset": onsets}
        unknown = [name for name, x in given.items() if x is None]
        return cls(
            obs=obs,
            clean_obs=obs,
            action=logs.as_commands(series("actions", actions, 0)),
            reward=series("rewards", rewards),
            cost=series("costs", costs),
            anomalous=anomalous,
            differs=anomalous,
            length=length,
            terminated=np.zeros(count, bool),
            failed=np.zeros(count, bool),
            anomaly=kind,
            onset=onset,
            mask=np.zeros((count, *obs.shape[2:]), bool),
            about={"observation_names": list(map(str, names)), "unknown": [*unknown, "failed"]},
        )

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "about"}

    @property
    def names(self) -> list[str]:
        """The values of `anomaly`, in order of appearance."""
        return list(dict.fromkeys(self.anomaly.tolist()))

    @property
    def valid(self) -> Bool[np.ndarray, "episodes steps"]:
        """False on the padding."""
        return np.arange(self.reward.shape[1]) < self.length[:, None]

    def select(self, episodes: Any) -> Self:
        """The episodes of one anomaly, by name; or those of any NumPy index."""
        if isinstance(episodes, str):
            if episodes not in self.names:
                hint = suggestion(episodes, self.names)
                raise InputError(f"The dataset has no {episodes!r} episodes. {hint}")
            episodes = self.anomaly == episodes
        return replace(self, **{name: array[episodes] for name, array in self.arrays.items()})

    def __repr__(self) -> str:
        counts = (f"{np.sum(self.anomaly == name):,} {name}" for name in self.names)
        return f"<Dataset of {', '.join(counts)} episodes; {self.length.sum():,} steps>"


def record(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: PRNGKeyArray,
    anomalies: Mapping[str, Anomaly] | None = None,
    *,
    episodes: int = 100,
    max_steps: int | None = None,
) -> Dataset:
    """Record `episodes` nominal episodes, and as many under each of the named `anomalies`.

    Every name has episodes of its own, so no start is shared between nominal and anomalous ones.
    Episodes are cut after `max_steps`, by default the environment's time limit. An anomaly that
    is already in `env` is replaced by these. If none are named, it is recorded as "injected".
    """
    if NOMINAL_NAME in (anomalies := dict(anomalies or {})):
        raise InputError(f"{NOMINAL_NAME!r} is the name of the episodes without an anomaly.")
    if isinstance(without_shield(env), Injected):
        anomalies = anomalies or {"injected": params.anomaly}
    env, params = without_anomaly(env, params)
    conditions, episodes = (
        {NOMINAL_NAME: nominal(), **anomalies},
        whole_number("episodes", episodes),
    )
    steps = checked_steps(env, params, len(conditions) * episodes, max_steps)
    for name, anomaly in anomalies.items():
        if np.min(anomaly.onset.first) >= steps:
            raise InputError(f"{name} would never begin: episodes are cut after {steps} steps.")

    faults = stack(list(conditions.values()))
    env, params = inject(env, params, faults)
    parts = []
    for index, name in enumerate(conditions):
        faulty = params.replace(anomaly=faults.at(index))
        own_key = jax.random.fold_in(key, zlib.crc32(name.encode()))
        parts.append(play(env, faulty, policy, own_key, name, episodes, steps))
    whole = joined(parts)
    spare = steps - whole.length.max()
    series = ("obs", "clean_obs", "action", "reward", "cost", "anomalous", "differs")
    trimmed = {name: getattr(whole, name)[:, : -spare or None].copy() for name in series}
    return replace(whole, **trimmed)


def without_anomaly(env: Env, params: Any) -> tuple[Env, Any]:
    """The task inside an injected one."""
    if isinstance(env, Shielded):
        env, params = without_anomaly(env.inner, params)
        return Shielded(env), params
    if isinstance(env, Injected):
        env, params = env.inner, params.inner
    if any(isinstance(layer, Injected) for layer in layers(env)):
        raise InputError(
            "An anomaly lies deeper in env, so no episode would be nominal. Inject last."
        )
    return env, params


def checked_steps(env: Env, params: Any, episodes: int, max_steps: int | None) -> int:
    """Where episodes are cut, if so many of that length can be held."""
    steps = int(params.max_steps_in_episode) if max_steps is None else max_steps
    steps = whole_number("max_steps", steps)
    if (entries := episodes * steps * len(entry_names(env, "observation"))) > MAX_ENTRIES:
        raise InputError(
            f"The dataset could hold {entries:,} observation entries; the limit is "
            f"{MAX_ENTRIES:,}. Ask for fewer episodes or steps."
        )
    return steps


def play(
    env: Env,
    params: Any,
    policy: PolicyLike,
    key: PRNGKeyArray,
    name: str,
    episodes: int,
    steps: int,
) -> Dataset:
    """Episodes of an injected environment, padded to `steps`."""
    traj = rollout(env, params, policy, key, num_envs=episodes, num_steps=steps, info=RECORDED_INFO)
    about = {f"{role}_names": list(entry_names(env, role)) for role in ("observation", "action")}
    arrays = _first_episodes(traj.replace(carry=None), name)
    return Dataset(**arrays, about=about | {"env_version": version_of(env)})


def joined(parts: Sequence[Dataset]) -> Dataset:
    """The episodes of datasets that are padded alike."""
    arrays = {
        name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays
    }
    return Dataset(**arrays, about=parts[0].about)


def _first_episodes(traj: Any, name: str) -> dict[str, np.ndarray]:
    traj = jax.tree.map(lambda x: np.swapaxes(np.asarray(x), 0, 1), traj)
    done = traj.terminated | traj.truncated
    valid = np.cumsum(done, axis=1) == done

    def padded(series: np.ndarray) -> np.ndarray:
        mask = valid.reshape(valid.shape + (1,) * (series.ndim - 2))
        return np.where(mask, series, series.dtype.type(0))

    info, first = jax.tree.map(padded, traj.info), traj.obs[:, :1]
    return {
        "obs": np.concatenate([first, info["final_observation"]], axis=1),
        "clean_obs": np.concatenate([first, info["clean_observation"]], axis=1),
        **{name: padded(getattr(traj, name)) for name in ("action", "reward", "cost")},
        **{name: info[name] for name in ("anomalous", "differs")},
        "length": valid.sum(axis=1, dtype=np.int32),
        "terminated": padded(traj.terminated).any(axis=1),
        "failed": info["failed"].any(axis=1),
        "anomaly": np.full(len(valid), name),
        "onset": np.where(info["onset"][:, 0] == NEVER, -1, info["onset"][:, 0]),
        "mask": info["faulty_sensors"].any(axis=1),
    }
