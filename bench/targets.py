"""The benchmark's parts, their targets, and the sizes at which those apply."""

from typing import NamedTuple

TIMED_PARTS = (
    *("control", "lander", "operations", "scenarios", "shields", "locomotion", "batches"),
    *("sweeps", "draws", "detectors", "text", "adapters", "training", "peers"),
)
ALL_PARTS = ("agreement", *TIMED_PARTS, "scaling", "cache")
QUICK_PARTS = ("agreement", "control", "lander", "operations")


class Problem(NamedTuple):
    #: What one step of SafeOR-Gym was measured to cost, in steps of Gymnasium's CartPole-v1.
    yardsticks: int
    #: Of the bundled instance.
    size: int
    #: The instance on which SafeOR-Gym was measured, under `JAXSAFE_REFERENCE`/or.
    file: str
    #: Times SafeOR-Gym.
    target: float = 500.0


#: Times gymnax.
CONTROL = {"CartPole-v1": 7.0, "Acrobot-v1": 2.5}
CONTROL_LANES = (256, 4_096)

OPERATIONS = {
    "ASU1": Problem(13, 5, "air_separation/asuenv_config.json", target=200.0),
    "Battery-v0": Problem(21, 3, "grid_storage/battery_config.json"),
    "Blending-simple": Problem(33, 4, "blending/Blending_prop_config.json"),
    "Capacity-Expansion": Problem(21, 5, "capacity_expansion/gen_trans_config.json"),
    "GASU-v0": Problem(13, 3, "maintenance/gasu_config.json"),
    "GASU-v1": Problem(13, 3, "maintenance/gasu_config.json"),
    "rtn-v0": Problem(111, 3, "rtn/hard_zero_environment_config.json"),
    "stn-v0": Problem(133, 3, "stn/hard_zero_environment_config.json"),
    "SupplyChain-v0": Problem(19, 6, "supply_chain/supply_chain_config.json"),
    "UC-v0": Problem(41, 5, "unit_commitment/unit_commitment_scaled.json"),
    "UC-v1": Problem(47, 5, "unit_commitment/unit_commitment_scaled.json"),
}
LANES = 1_024
#: Times SafeOR-Gym, as the geometric mean.
ALL_PROBLEMS = 1_200.0
#: Times SafeOR-Gym: `gymnasium.make` and `make_vec`.
SINGLE_ADAPTER, VECTOR_ADAPTER = 3.0, 50.0

#: The share of a fixed instance's speed that drawing scenarios leaves.
SCENARIOS = 0.5
#: The share of the bare speed that a shield leaves.
SHIELD = 0.334

#: Times Box2D, and the share of that speed which a sensor fault leaves.
LANDER, UNDER_FAULT = 50.0, 0.91
#: Times bare Brax: on a CPU, and on an accelerator, where no gain has been measured.
ROBOT, ROBOT_ON_ACCELERATOR, ROBOT_LANES = 8.0, 0.9, 256
#: Times TextWorld: the fast engine, the JAX environment, and the interpreter engine in both forms.
TEXT = (100.0, 3_000.0, 2.0, 2.0)

#: Steps a CPU-second.
ON_POLICY, OFF_POLICY = 20_000.0, 2_000.0
#: PPO-Lagrangian, as multiples of each peer.
OMNISAFE, REJAX = 200.0, 1.0
#: examples/ppo_lag.py, times our own `ppo-lag` at equal settings.
EXAMPLE = 0.8
#: Times `jax.random`. Below it, core/runtime/draws.py has no reason to exist.
DRAWS = 1.0
#: The most seconds that a second run of a short training job may compile.
SECOND_RUN = 3.0

#: The most kernels on an H100: in a step of a rollout, and in an update of PPO-Lagrangian.
KERNELS = {"CartPole-v1": 8, "SupplyChain-v0": 14, "UC-v0": 14}
UPDATE_KERNELS = {"CartPole-v1": 2_160, "UC-v0": 2_180}
