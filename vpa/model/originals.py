"""What a running pod had before it was sized, from which each resize works out its limits.

Going by the present pair would add up the rounding of every resize, and make for good whatever a
ceiling or a refusal did to one limit.
"""

from collections.abc import Mapping

from msgspec import structs

from vpa.model.footprint import amount_in
from vpa.model.pod import (
    BOOST_ANNOTATION_PREFIX,
    ORIGINAL_ANNOTATION,
    REQUESTED_ANNOTATION,
    Container,
    Pod,
    PodSpec,
)
from vpa.model.resources import CPU, RESOURCES, Resources
from vpa.model.resources_json import dump_by_container, load_by_container, load_resources
from vpa.model.settings import Settings

# By container, of each resource that has a limit.
Originals = Mapping[str, Resources]


def originals_of(pod: Pod, template: PodSpec | None, settings: Settings) -> Originals:
    """`template` is the owner's, with the API server's defaults."""
    found = {}
    for container in pod.spec.lasting:
        stated = template.container(container.name) if template else None
        original = Resources()
        for name in RESOURCES:
            if name in container.resources.limits:
                source = _source(pod, container, name, stated, settings)
                original = original.updated(source.only([name]))
        if original.limits:
            found[container.name] = original
    return found


def annotations_for(
    pod: Pod, after: PodSpec, template: PodSpec | None, settings: Settings
) -> dict[str, str]:
    """What a resize must leave on the pod, if the template would not tell its originals."""
    originals = originals_of(pod, template, settings)
    unmarked = structs.replace(pod, spec=after, annotations={})
    if (
        ORIGINAL_ANNOTATION not in pod.annotations
        and originals_of(unmarked, template, settings) == originals
    ):
        return {}
    return as_annotations(originals, after)


def as_annotations(originals: Originals, after: PodSpec) -> dict[str, str]:
    asked = {each.name: each.resources for each in after.lasting if each.name in originals}
    return {
        ORIGINAL_ANNOTATION: dump_by_container(originals),
        REQUESTED_ANNOTATION: dump_by_container(asked),
    }


def _source(
    pod: Pod, container: Container, resource: str, stated: Container | None, settings: Settings
) -> Resources:
    has = container.resources
    saved, asked = (
        load_by_container(pod.annotations.get(key, "")).get(container.name, Resources())
        for key in (ORIGINAL_ANNOTATION, REQUESTED_ANNOTATION)
    )
    # Whoever else has resized the pod since has chosen a new ratio.
    if resource in saved.limits and asked.amounts(resource) == has.amounts(resource):
        return saved
    boost = pod.annotations.get(BOOST_ANNOTATION_PREFIX + container.name)
    if resource == CPU and boost and CPU in (unboosted := load_resources(boost)).limits:
        return unboosted
    if stated and _follows_from(stated.resources, has, resource, settings):
        return stated.resources
    return has


def _follows_from(original: Resources, has: Resources, resource: str, settings: Settings) -> bool:
    """Whether sizing `original` gives this limit for this request, but for rounding."""
    had, had_limit = (amount_in(side, resource) for side in (original.requests, original.limits))
    if not (had and had_limit):
        return False
    scaled = had_limit * amount_in(has.requests, resource) // had
    limit, ceiling = amount_in(has.limits, resource), settings.limit(resource)[2]
    rounded_apart = had < had_limit and limit - 1 == scaled == amount_in(has.requests, resource)
    return limit == scaled or rounded_apart or (has.limits[resource] == ceiling and limit < scaled)
