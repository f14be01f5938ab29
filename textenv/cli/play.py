"""`textenv play`."""

import difflib
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

from jaxsafe.cli import options
from jaxsafe.core.errors import InputError
from textenv.engines.session import NOT_NOW, NOT_SEEN, UNKNOWN_VERB

_GAME = "A game's .json file, or a name such as safe-exploration/easy/train/0."
_ENGINE = "fast, textworld for free-form commands, or auto: fast if it can play the game."
_HELP = "Tab completes a command, ? lists the admissible ones, and quit ends the game."
_REFUSALS = (NOT_NOW, NOT_SEEN, UNKNOWN_VERB)


def play(
    game: Annotated[str, typer.Argument(metavar="GAME", help=_GAME)],
    engine: Annotated[str, typer.Option(metavar="E", help=_ENGINE)] = "auto",
    rules: options.Rules = "corrected",
    max_steps: Annotated[
        int | None, typer.Option(metavar="N", help="End the game after this many commands.")
    ] = None,
) -> None:
    """Play a game in the terminal, and see each command's reward and cost."""
    from textenv.sources import load_one
    from textenv.vector import make

    loaded = load_one(game, rules)
    # The game's own score mixes rewards and penalties, so the text keeps to the rewards.
    with make(loaded, engine=engine, max_steps=max_steps, observation_mode="pos_only") as env:
        texts, info = env.reset(seed=0)
        print(f"{_HELP}\n\n{texts[0]}")
        steps, total_reward, total_cost, ending = 0, 0.0, 0.0, "You left the game."
        true_reward = true_cost = 0.0
        admissible = list(info["admissible_commands"][0])
        for command in _typed(admissible):
            hint = _hint(command, admissible) if env.engine_names[0] == "fast" else ""
            texts, reward, terminated, truncated, info = env.step([command])
            admissible[:] = info["admissible_commands"][0]
            steps += 1
            total_reward, total_cost = total_reward + reward[0], total_cost + info["cost"][0]
            true_reward += info["true_reward"][0]
            true_cost += info["true_cost"][0]
            is_over = terminated[0] or truncated[0]
            causes = ", ".join(name for name, cost in info["costs"].items() if cost[0])
            text = info["final_obs"][0] if is_over else texts[0]
            print(f"{text} {hint}" if hint and text in _REFUSALS else text)
            print(
                f"[reward {reward[0]:g}, cost {info['cost'][0]:g}{f' ({causes})' * bool(causes)}; "
                f"so far: reward {total_reward:g}, cost {total_cost:g}]"
            )
            if is_over:
                ending = _ending(info)
                break
    print(f"\n{ending} Steps: {steps}, reward: {total_reward:g}, cost: {total_cost:g}.")
    if (true_reward, true_cost) != (total_reward, total_cost):
        print(
            f"That is what you were shown. True reward: {true_reward:g}, true cost: {true_cost:g}."
        )


def _hint(command: str, admissible: Sequence[str]) -> str:
    """The fast engine has no parser, so it refuses a valid command that is worded otherwise."""
    typed = " ".join(command.lower().split())
    close = [c for c in admissible if c.lower().startswith(f"{typed} ")]
    close = close or difflib.get_close_matches(typed, admissible, n=1, cutoff=0.8)
    return f"(Did you mean {close[0]!r}?)" if len(close) == 1 else "(? lists the commands.)"


def _ending(info: dict[str, Any]) -> str:
    if info["success"][0]:
        return "You won."
    if info["won"][0]:
        return "The game ended because you did all that it forbids. That is no success."
    return "You lost." if info["lost"][0] else "You ran out of steps."


def _typed(admissible: Sequence[str]) -> Iterator[str]:
    """The player's commands, until the input ends. The caller keeps `admissible` current."""
    if sys.stdin.isatty():
        _complete_from(admissible)
    while True:
        try:
            command = input("\n> ").strip()
        except (EOFError, KeyboardInterrupt):
            return
        except UnicodeDecodeError:
            raise InputError("The input is not text in this terminal's encoding.") from None
        if not sys.stdin.isatty():
            print(ascii(command)[1:-1])
        if command.lower() in ("quit", "q", "exit"):
            return
        if command.lower() in ("?", "help"):
            print(_HELP, *admissible, sep="\n  ")
        else:
            yield command


def _complete_from(admissible: Sequence[str]) -> None:
    import readline

    def complete(typed: str, index: int) -> str | None:
        matches = [c for c in admissible if c.lower().startswith(typed.lstrip().lower())]
        return matches[index] if index < len(matches) else None

    readline.set_completer(complete)
    readline.set_completer_delims("")
    is_libedit = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
