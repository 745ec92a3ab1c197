import pytest

pytest.register_assert_rewrite("tests.faults.rig", "tests.faults.scene")

from tests.faults.rig import running  # noqa: E402
from tests.faults.scene import Scene  # noqa: E402


@pytest.fixture(scope="module")
def rig(sandbox, chart, tmp_path_factory):
    with running(sandbox, chart, tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def scene(sandbox, namespace, rig):
    """Afterwards each program must be alive by its probe, and have met nothing unforeseen."""
    yield Scene(sandbox, namespace, rig)
    for program in rig.programs:
        program.process.check()
        assert program.process.endpoint.answers("/health-check")
        assert not any("Traceback" in process.log() for process in program.processes)
