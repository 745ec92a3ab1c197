"""Whatever a stored checkpoint holds, it is refused, or it loads and can be saved again."""

import itertools
import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.checkpoints import codec
from recommender.flags import Flags
from tests.support.mutations import mutations
from tests.support.offline import flags_from, instant
from vpa.model.reference import Ref

# One for all examples, each of which takes a row of its own.
HISTORY, WORKLOADS = flags_from(Flags).empty_history(), itertools.count()
SAMPLES = {
    path.stem: json.loads(path.read_text())
    for path in sorted(Path(__file__).with_name("samples").glob("*.json"))
}


def damage_to(sample):
    """The status and the annotation, one of them damaged."""
    status = sample["status"]
    state = sample["metadata"].get("annotations", {}).get(codec.STATE_ANNOTATION, "")
    found = st.tuples(mutations(status), st.just(state.encode()))
    if state:
        found |= st.tuples(st.just(json.dumps(status).encode()), mutations(json.loads(state)))
    return found


def load(status, state, history, now):
    meta = codec.Meta(annotations={codec.STATE_ANNOTATION: state})
    return codec.decode(codec.Checkpoint(meta, status=msgspec.Raw(status)), history, now=now)


def check(name, status, state):
    history, now = HISTORY, instant(SAMPLES[name]["status"]["lastUpdateTime"]) + 60
    try:
        loaded = load(status, state.decode(errors="replace"), history, now)
    except ValueError as error:
        assert str(error)
        return
    row = history.row(Ref("n", "Deployment", f"web-{next(WORKLOADS)}"), "app")
    streams = {"web-0": history.open_stream(row)}
    history.merge(row, loaded.snapshot)
    sample = np.array([streams["web-0"]]), np.array([now]), np.array([500.0])
    history.add_cpu(*sample)
    history.add_memory(*sample)
    status, state = codec.encode(history.snapshot(row, streams, now=now), now=now)
    again = load(json.dumps(status, allow_nan=False).encode(), state, history, now).snapshot
    for histogram in (again.cpu, again.memory):
        assert np.isfinite(histogram.weights).all()
        assert (histogram.weights >= 0).all()


DAMAGE = {name: damage_to(sample) for name, sample in SAMPLES.items()}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=150)
@given(data=st.data())
def test_any_damage(name, data):
    check(name, *data.draw(DAMAGE[name]))
