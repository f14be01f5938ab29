"""The `benchmark` command, which takes the flags of SafeOR-Gym's two scripts.

They are read by argparse, as there, so that abbreviations and optional values work alike.
"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

import typer

import jaxsafe
from jaxsafe.cli.commands.report import report
from jaxsafe.cli.platforms import use_cpu_alone
from jaxsafe.cli.program import start_jax
from jaxsafe.core.errors import InputError, whole_number

_WITHOUT_MEANING = {
    "compare_num": "one plot shows all learners",
    "num_pool": "learners train in turn, each on every device",
    "vector_env_nums": "an epoch's episodes always run side by side",
    "torch_threads": "nothing here runs on PyTorch",
    "gpu_id": "every visible GPU is used; choose them with CUDA_VISIBLE_DEVICES",
    "output_activation_function": "actions are clipped to the box",
    "dir_name": "the id names the problem",
    "T": "the horizon is the instance's",
}


_ABOUT_RULES = {
    "published": "These give SafeOR-Gym's numbers. For new work, use --rules corrected.",
    "corrected": "SafeOR-Gym's numbers need --rules published.",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("jaxsafe benchmark", description=benchmark.__doc__)
    add = parser.add_argument
    add("--env_id", required=True, help="an operations problem")
    epoch = parser.add_mutually_exclusive_group(required=True)
    epoch.add_argument("--episodes_per_epoch", type=int, help="Benchmark_main.py: eight learners")
    epoch.add_argument("--steps_per_epoch", type=int, help="main.py: five learners")
    add("--total_epochs", type=int, required=True)
    add("--environment_config_file_path", type=Path, help="by default the bundled instance")
    add("--seed", type=int, default=10)
    add("--num_episodes", type=int, default=10, help="episodes of the evaluation")
    add("--device", help="cpu, cuda, cuda:N, gpu or tpu; by default the best present")
    switch = {
        "nargs": "?",
        "const": "true",
        "type": str.lower,
        "choices": ["true", "false", "1", "0"],
    }
    add("--use_wandb", default="false", **switch)  # type: ignore[arg-type]
    add("--use_tensorboard", help="always on", **switch)  # type: ignore[arg-type]
    for name, reason in _WITHOUT_MEANING.items():
        add(f"--{name}", help=f"accepted, but {reason}")
    own = parser.add_argument_group("flags of jaxsafe's own").add_argument
    own("--rules", help="published, as SafeOR-Gym's scripts have them (the default), or corrected")
    own("--seeds", type=int, default=1, help="how many, counting up from --seed")
    own("--algos", nargs="+", help="in place of the script's list")
    own("--out", type=Path, default=Path("exp-x", "Run"), help="by default exp-x/Run")
    own("--resume", action="store_true", help="go on with the runs in that folder")
    own("--json", action="store_true", help="print only JSON on standard output")
    return parser


def benchmark(context: typer.Context) -> None:
    """Train SafeOR-Gym's list of learners on one problem, evaluate them, and plot them."""
    flags = _parser().parse_args(context.args)
    for name, reason in _WITHOUT_MEANING.items():
        if getattr(flags, name) is not None:
            print(f"Note: --{name} has no effect, as {reason}.", file=sys.stderr)
    if flags.out.exists() and not flags.resume:
        raise InputError(f"{flags.out} exists. Name another with --out, or go on with --resume.")
    device = flags.device and flags.device.partition(":")[0].replace("cuda", "gpu")
    if device == "cpu":
        use_cpu_alone()
    with ExitStack() as stack:
        start_jax(stack, device, None, context.obj or [])
        from jaxsafe.algorithms.registry import canonical_name
        from jaxsafe.training import safeor_benchmark as protocol
        from jaxsafe.training.train import stored_rules

        is_by_steps = flags.steps_per_epoch is not None
        algos = tuple(flags.algos or (protocol.BY_STEPS if is_by_steps else protocol.BY_EPISODES))
        algos = tuple({canonical_name(algo): algo for algo in algos}.values())
        config = flags.environment_config_file_path
        begun = stored_rules(*(flags.out / algo for algo in algos))
        rules = flags.rules or begun or "published"
        env, params = jaxsafe.make(flags.env_id, config, rules=rules)
        if not hasattr(env, "horizon"):
            raise InputError(f"{flags.env_id} is no operations problem. Use jaxsafe grid.")
        print(f"{flags.env_id} runs under {rules} rules. {_ABOUT_RULES[rules]}", file=sys.stderr)
        if is_by_steps:
            steps = whole_number("--steps_per_epoch", flags.steps_per_epoch)
        else:
            steps = env.horizon * whole_number("--episodes_per_epoch", flags.episodes_per_epoch)
        failures = protocol.run_benchmark(
            *(env, params, algos, steps, whole_number("--total_epochs", flags.total_epochs)),
            out=flags.out,
            seed=flags.seed,
            seeds=flags.seeds,
            episodes=flags.num_episodes,
            resume=flags.resume,
            wandb="jaxsafe" if flags.use_wandb in ("true", "1") else None,
        )
    for algo, cause in failures.items():
        print(f"{algo}: {cause}", file=sys.stderr)
    if len(failures) < len(algos):
        report([flags.out]).emit(flags.json)
    if failures:
        raise typer.Exit(1)
