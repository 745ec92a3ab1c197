"""Why advice is, or is not yet, applied. Users match on these words."""

from enum import StrEnum


class Reason(StrEnum):
    LIMIT_RANGE = "LimitRange"
    POD_RESOURCES = "PodResources"
    CONTAINER_LIMIT = "ContainerLimit"
