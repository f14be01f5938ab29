"""A text run's plots and reports name its rules only where its games have more than one set."""

import json
import shutil
from pathlib import Path

from jaxsafe.evaluation.runs import load_results
from jaxsafe.reports.plots import plot_progress
from jaxsafe.reports.report import write_report


def stored(folder, **changes):
    shutil.copytree(Path(__file__).with_name("format_1"), folder)
    manifest = folder / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    return folder


def title(run):
    return plot_progress(run).get_suptitle().splitlines()[0]


def test_rules_are_named_unless_a_run_says_that_they_make_no_difference(tmp_path):
    older = load_results(stored(tmp_path / "older"))
    newer = load_results(stored(tmp_path / "newer", one_rule_set=True))
    assert title(older) == "ppo-lag on textenv, published rules, kitchen"
    assert title(newer) == "ppo-lag on textenv, kitchen"
    assert older.manifest.rules == newer.manifest.rules == "published"


def test_a_report_joins_runs_that_differ_only_in_the_name_of_their_rules(tmp_path):
    stored(tmp_path / "a", one_rule_set=True, algo="ppo")
    stored(tmp_path / "b", one_rule_set=True, rules="corrected")
    stored(tmp_path / "c", rules="corrected", algo="simple")
    (task,) = write_report([tmp_path])["tasks"]
    assert task["title"] == "textenv, kitchen; cost limit 0.1"
    assert len(task["learners"]) == 3
