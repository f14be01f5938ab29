"""Fail if pytest's JUnit reports show a skipped test, other than a parity test without its data."""

import os
import sys
from xml.etree import ElementTree


def main(reports: list[str]) -> None:
    cases = [case for report in reports for case in ElementTree.parse(report).iter("testcase")]
    # tests/conftest.py gives this property to each test that takes the `reference` fixture.
    parity = [case for case in cases if case.find("*/property[@name='parity']") is not None]
    excused = [] if os.environ.get("JAXSAFE_REFERENCE") else parity
    for case in cases:
        if case.find("skipped") is not None and case not in excused:
            sys.exit(f"{case.get('classname')}.{case.get('name')} was skipped, and has to run.")
    if not parity:
        sys.exit("No parity test was collected.")
    if excused:
        print(f"{len(parity)} parity tests were SKIPPED: they need recordings. All others ran.")
    else:
        print(f"No test was skipped, and {len(parity)} parity tests ran.")


if __name__ == "__main__":
    main(sys.argv[1:])
