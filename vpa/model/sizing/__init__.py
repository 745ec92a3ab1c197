"""The one sizing function. The webhook applies it, and the updater predicts with it.

Each resource is sized by itself, across all containers of the pod:

1. `caps`: upstream's arithmetic for LimitRanges, `minAllowed`, `maxAllowed` and limits.
2. `bounds`: the guards' floors and ceilings.
3. `fit`: whatever would still be refused is moved back towards what the pod came with.
4. The startup boost, if one is asked for, which is fitted in the same way.
"""

from vpa.model.sizing.pod import Bound, Resized, Sizing, size_pod, upper_estimate
from vpa.model.sizing.restriction import Restriction

__all__ = ["Bound", "Resized", "Restriction", "Sizing", "size_pod", "upper_estimate"]
