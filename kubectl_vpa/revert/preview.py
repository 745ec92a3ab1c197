"""What a person should know before a revert."""

from collections.abc import Iterator

from kubectl_vpa.output.sizes import change
from kubectl_vpa.output.terminal import amount
from vpa.model.override import PodSize
from vpa.model.resources import MEMORY, RESOURCES
from vpa.model.state import StateRecord


def preview(wanted: PodSize, record: StateRecord | None) -> Iterator[str]:
    running = record.running.size if record and record.running else {}
    for name, gets in wanted.items():
        changes = ((each, change(each, running.get(name, gets), gets)) for each in RESOURCES)
        listed = ", ".join(f"{resource} {text}" for resource, text in changes if text)
        yield f"container {name}: {listed or 'no requests or limits'}"
        peak, limit = record and record.memory_peaks.get(name), gets.limits.get(MEMORY)
        if peak and limit and limit <= peak:
            used = f"container {name} has used {amount(MEMORY, peak)}"
            yield f"{used}, and may be OOM-killed at a limit of {amount(MEMORY, limit)}"
