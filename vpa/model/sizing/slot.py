"""One resource of one container, and how its limit follows its request."""

from msgspec import Struct

from vpa.model.autoscaler import ContainerPolicy
from vpa.model.pod import Container
from vpa.model.quantity import MAX_INT64, Quantity
from vpa.model.resources import amount_of, quantity_of


class Slot(Struct, gc=False):
    resource: str
    container: Container
    policy: ContainerPolicy
    # As the container has them now. An absent limit is the LimitRange's default.
    request: Quantity | None
    limit: Quantity | None
    scales_limit: bool
    # The request it is to get, which each step adjusts; None leaves the container as it is.
    wish: Quantity | None
    # Each cap that moved the wish, in upstream's words.
    notes: list[str] = []

    def amount(self, quantity: Quantity | None) -> int:
        return amount_of(self.resource, quantity) if quantity else 0

    def like(self, model: Quantity | None, amount: int) -> Quantity:
        """The amount, written in the same family of suffixes as `model`."""
        return quantity_of(self.resource, amount, None if model is None else model.format)

    def new_limit(self, request: Quantity | None) -> Quantity | None:
        """The limit that keeps its ratio to this request; None if the limit stays as it is."""
        if not (self.scales_limit and self.limit and request):
            return None
        if not self.request or self.request == self.limit:
            return request
        scaled = self.amount(self.limit) * self.amount(request) // self.amount(self.request)
        return self.like(self.limit, min(scaled, MAX_INT64))

    def outcome(self, request: Quantity | None) -> tuple[Quantity | None, Quantity | None]:
        """The request and limit that the container ends up with."""
        if request is None:
            return self.request, self.limit
        return request, self.new_limit(request) or self.limit

    def raise_to(self, least: Quantity | None, note: str) -> None:
        if least and self.wish is not None and self.wish < least:
            self.wish = least
            self.notes.append(f"{self.resource} capped to {note}")

    def lower_to(self, most: Quantity | None, note: str) -> None:
        if most and self.wish is not None and self.wish > most:
            self.wish = most
            self.notes.append(f"{self.resource} capped to {note}")
