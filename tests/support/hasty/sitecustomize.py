"""On a program's PYTHONPATH, this fits its waits to a test's passes of a fraction of a second."""

import os
import time
from pathlib import Path

from updater import resizes, rollout
from vpa.kube import reflector
from vpa.kube.cluster import Cluster

Cluster.discovery_seconds = 1.0
reflector.LONGEST_PAUSE_SECONDS = 1.0
# Or a controller on a busy machine would have three seconds to replace a pod.
rollout.PATIENCE_PASSES = int(os.environ.get("PATIENCE_PASSES", 20))
resizes.ANSWER_PASSES = rollout.PATIENCE_PASSES

# A file with the seconds by which its wall clock is to be ahead.
if offset := os.environ.get("CLOCK_OFFSET"):
    true_time = time.time
    time.time = lambda: true_time() + float(Path(offset).read_text())
