"""Replace a pod that is unschedulable at the size we gave it, once it would get a smaller one."""

from updater.priority import Cause
from updater.scene import Scene
from vpa.model.footprint import size_of
from vpa.model.pod import UPDATES_ANNOTATION, Pod
from vpa.model.sizing import Sizing
from vpa.model.status import SIZE_HELD


def hurry(pod: Pod, _: Sizing, scene: Scene) -> Cause | None:
    if not (pod.unschedulable and UPDATES_ANNOTATION in pod.annotations and scene.vpa.mode.evicts):
        return None
    has, gets = size_of(pod.spec), size_of(scene.predict(pod).after)
    # Its replacement will be boosted too, which the prediction leaves out, unless a hold caps that.
    if pod.boosted and not scene.vpa.status.says(SIZE_HELD, True):
        return Cause.UNSCHEDULABLE if gets.memory_bytes < has.memory_bytes else None
    return None if gets.holds(has) else Cause.UNSCHEDULABLE
