"""`python -m tests.vm PYTEST-ARGUMENTS` runs tests with a real kubelet as the only node."""

import sys

from tests.vm.host import run_tests

run_tests(sys.argv[1:])
