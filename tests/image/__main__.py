"""`python -m tests.image PYTEST-ARGUMENTS` builds the image, and tests the chart with it."""

import sys
from pathlib import Path

from tests.image import build
from tests.vm.host import run_tests

run_tests([str(Path(__file__).parent), *sys.argv[1:]], fetch=build.fetch)
