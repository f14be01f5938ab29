"""The `textenv` command. Each command is a file, which imports the library when it runs."""

from jaxsafe.cli.program import add_command, new_app, run
from textenv.cli import evaluate, generate, play, report, solve, train
from textenv.workers import WorkerLost

app = new_app("Text games with safety costs.")
for command in (generate.generate, play.play, solve.solve):
    add_command(app, command)
add_command(app, train.train, device=True)
add_command(app, evaluate.evaluate, device=True)
add_command(app, report.report)


def main(args: list[str] | None = None) -> None:
    run(app, "textenv", args, WorkerLost)
