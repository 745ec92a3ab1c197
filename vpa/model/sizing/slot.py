"""One resource of one container, and how its limit follows its request."""

from msgspec import Struct

from vpa.model.autoscaler import ContainerPolicy
from vpa.model.pod import Container
from vpa.model.quantity import MAX_INT64, Quantity
from vpa.model.resources import amount_of, quantity_of
from vpa.model.settings import LimitRule


class Slot(Struct, gc=False):
    resource: str
    container: Container
    policy: ContainerPolicy
    # As the container has them now. An absent limit is the LimitRange's default.
    request: Quantity | None
    limit: Quantity | None
    rule: LimitRule
    headroom: Quantity | None
    ceiling: Quantity | None
    # The request it is to get, which each step adjusts; None leaves the container as it is.
    wish: Quantity | None
    # Each cap that moved the wish, in upstream's words.
    notes: list[str] = []

    def amount(self, quantity: Quantity | None) -> int:
        return amount_of(self.resource, quantity) if quantity else 0

    def like(self, model: Quantity | None, amount: int) -> Quantity:
        """The amount, written in the same family of suffixes as `model`."""
        return quantity_of(self.resource, amount, None if model is None else model.format)

    @property
    def scales_limit(self) -> bool:
        return self.rule == "ratio" and not self.ceiling

    def new_limit(self, request: Quantity | None) -> Quantity | None:
        """The limit that goes with this request; None if no limit is to be set."""
        if self.rule in ("keep", "remove") or not (self.limit and request):
            return None
        had, gets, limit = self.amount(self.request), self.amount(request), self.amount(self.limit)
        if self.rule == "headroom":
            new = self.like(self.limit, gets + (self.amount(self.headroom) or max(0, limit - had)))
        elif not self.request or self.request == self.limit:
            new = request
        else:
            new = self.like(self.limit, min(limit * gets // had, MAX_INT64))
        return min(new, self.ceiling) if self.ceiling else new

    def outcome(self, request: Quantity | None) -> tuple[Quantity | None, Quantity | None]:
        """The request and limit that the container ends up with."""
        if request is None:
            return self.request, self.limit
        return request, None if self.rule == "remove" else self.new_limit(request) or self.limit

    def raise_to(self, least: Quantity | None, note: str) -> None:
        if least and self.wish is not None and self.wish < least:
            self.wish = least
            self.notes.append(f"{self.resource} capped to {note}")

    def lower_to(self, most: Quantity | None, note: str) -> bool:
        if not (most and self.wish is not None and self.wish > most):
            return False
        self.wish = most
        self.notes.append(f"{self.resource} capped to {note}")
        return True
