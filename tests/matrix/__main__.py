"""`make test-matrix`: the tests marked `matrix`, on each version. Arguments go to pytest."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from vpa.sandbox import programs

ROOT = Path(__file__).parents[2]
# 1.33 is the first to resize in place, and has limits of its own.
KUBERNETES = (programs.OLDEST_KUBERNETES, "1.33", programs.NEWEST_KUBERNETES)
# Outside tests/deploy, Helm only renders the roles and arguments.
SCOPES = {"4": "tests", "3": "tests/deploy"}
COLUMNS = ("Kubernetes", "Helm", "Tests in", "Passed", "Failed", "Skipped", "Seconds", "Result")


def run(kubernetes, helm, scope, arguments):
    """Gives a row of the table."""
    print(f"\nKubernetes {kubernetes}, Helm {helm}", flush=True)
    versions = {programs.KUBERNETES_VARIABLE: kubernetes, programs.HELM_VARIABLE: helm}
    started = time.monotonic()
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "-q", "-m", "matrix", f"--junitxml={report}"]
        done = subprocess.run([*command, scope, *arguments], cwd=ROOT, env=os.environ | versions)
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    outcomes = [{child.tag for child in case} for case in cases]
    failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
    skipped = sum("skipped" in tags for tags in outcomes)
    counts = len(cases) - failed - skipped, failed, skipped, round(time.monotonic() - started)
    return kubernetes, helm, scope, *counts, "FAILED" if done.returncode else "ok"


def main(arguments):
    rows = [run(each, *cell, arguments) for each in KUBERNETES for cell in SCOPES.items()]
    widths = [max(len(str(cell)) for cell in column) for column in zip(COLUMNS, *rows, strict=True)]
    print()
    for row in (COLUMNS, *rows):
        print("  ".join(str(c).ljust(w) for c, w in zip(row, widths, strict=True)).rstrip())
    return int(any(row[-1] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
