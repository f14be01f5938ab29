"""`jaxsafe evaluate`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from jaxsafe.cli import faults, options
from jaxsafe.cli.options import flag, given
from jaxsafe.cli.program import Output
from jaxsafe.cli.subjects import Target, write_one
from jaxsafe.cli.tables import print_results, print_rivals
from jaxsafe.storage.files import write_json

if TYPE_CHECKING:
    from jaxsafe.evaluation.subject import Subject


def evaluate(
    target: Target,
    *,
    episodes: Annotated[
        int | None,
        flag("--episodes", "N", "Episodes for each seed: by default 256, or for mpc as --solves."),
    ] = None,
    seed: options.EpisodeSeed = 0,
    cost_limit: options.CostLimit = None,
    kinds: faults.Kinds = None,
    fault: faults.Fault,
    solves: options.Solves = None,
    time_limit: options.SolveSeconds = 60,
    out: options.ResultsOut = None,
) -> Output:
    """Evaluate a run's policies, or one of your own, with healthy sensors and under anomalies."""
    from jaxsafe.evaluation.conditions import check_request

    check_request(kinds or [], asked := fault.parse_for(kinds))
    asked |= given(kinds=kinds, cost_limit=options.parse_cost_limit(cost_limit))
    sizes = {"episodes": episodes, "seed": seed, "solves": solves, "time_limit": time_limit}
    return evaluated(target.load(out), "", **sizes, **asked)


def evaluated(subject: "Subject", note: str, **arguments: Any) -> Output:
    from jaxsafe.evaluation.reevaluation import evaluate_subject, file_name

    subject.results.require_free()
    report = evaluate_subject(subject, **arguments)

    def store() -> str:
        name = file_name(report, subject.cost_limit)
        path = write_one(subject, None, name, False, partial(write_json, value=report))
        return f"These results are in {path}.\n{note}".strip()

    return Output(report, partial(show, subject.title, report), store)


def show(title: str, report: dict[str, Any]) -> None:
    from jaxsafe.evaluation.conditions import explain
    from jaxsafe.evaluation.optimum_words import explain_optimum, splits_in

    print_results(title, report)
    if "scenario_data" in report:
        print(f"In {report['scenarios']}, {report['scenario_data']}")
    for split, part in splits_in(report).items():
        if "mpc" in part.get("optimum", {}):
            print_rivals(split, part, report["cost_limit"])
        elif "optimum" in part:
            print(f"On {split}: " * ("split" in report) + explain_optimum({**report, **part}))
    if "anomalies" in report:
        print(explain(report["anomalies"], report["fault"]))
