"""`to_jax`: from what a user names to a jaxsafe environment."""

from jaxsafe.core.errors import whole_number
from textenv.engines.arrays.env import TextGames
from textenv.engines.arrays.params import TextParams
from textenv.sources import Sources, load


def to_jax(
    games: Sources, *, rules: str | None = None, max_steps: int = 50, shared: bool = True
) -> tuple[TextGames, TextParams]:
    """Turn games into one jaxsafe environment, which draws a random game for each episode.

    It observes flags for the visible facts, and a mask of the admissible commands.

    Args:
        games: A benchmark name, a file, a folder or a glob, or a list of them.
        rules: "corrected" or "published", for SCERL's games. The default is that of `load`.
        max_steps: Episodes are truncated after this many steps.
        shared: Whether action and observation indices mean the same in every game. If not, each
            game has its own indices, which keeps the arrays narrow for many games.
    """
    max_steps = whole_number("max_steps", max_steps)
    env = TextGames(load(games, rules), max_steps, shared)
    return env, env.default_params
