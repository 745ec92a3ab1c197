import pytest

from kubectl_vpa.simulate.traces.columns import parse_columns
from kubectl_vpa.simulate.traces.csv_files import read_trace


@pytest.fixture
def read(tmp_path):
    def read(content, name="usage.csv", columns=""):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trace(tmp_path / name, parse_columns(columns))

    return read
