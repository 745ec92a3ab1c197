"""Nodes."""

from msgspec import Struct


class Node(Struct, frozen=True, gc=False):
    name: str
    memory_pressure: bool = False
    namespace: str = ""
