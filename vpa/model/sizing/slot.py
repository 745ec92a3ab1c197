"""One resource of one container, and how its limit follows its request."""

from vpa.model.autoscaler import ContainerPolicy
from vpa.model.pod import Container
from vpa.model.quantity import MAX_INT64, Quantity
from vpa.model.resources import Resources, nanos_per_amount, quantity_of
from vpa.model.settings import LimitRule

# The rule, the headroom and the ceiling.
Limits = tuple[LimitRule, Quantity | None, Quantity | None]
# A request and a limit.
Outcome = tuple[Quantity | None, Quantity | None]


class Slot:
    """One resource of one container while it is being sized."""

    def __init__(
        self,
        resource: str,
        container: Container,
        policy: ContainerPolicy,
        limits: Limits,
        default_limit: Quantity | None,
        wish: Quantity | None,
        original: Resources | None = None,
        guaranteed: bool = False,
        pinned: bool = False,
    ) -> None:
        self.resource = resource
        self.container = container
        self.policy = policy
        self._unit = nanos_per_amount(resource)
        # As the container has them now. An absent limit is the LimitRange's default.
        self.request = container.resources.requests.get(resource)
        self.limit = container.resources.limits.get(resource)
        if default_limit is not None and not self.limit:
            self.limit = default_limit
        self.request_amount, self.limit_amount = self.amount(self.request), self.amount(self.limit)
        # The request and the limit whose proportion a new limit keeps.
        self.basis: Outcome = self.request, self.limit
        self.basis_amounts = self.request_amount, self.limit_amount
        rule, self._headroom, self.ceiling = limits
        pinned &= original is not None and resource in original.limits
        if original and (self.limit or pinned) and resource in original.limits:
            self.basis = original.requests.get(resource), original.limits[resource]
            self.basis_amounts = self.amount(self.basis[0]), self.amount(self.basis[1])
        self.rule: LimitRule = "ratio" if pinned else "keep" if policy.requests_only else rule
        if self.rule == "raise-only" and guaranteed:
            self.rule = "ratio"  # A limit that stayed would change the pod's class.
        self.sets_limit = bool(self.limit or pinned) and self.rule not in ("keep", "remove")
        self.scales_limit = self.rule in ("ratio", "raise-only") and not self.ceiling
        self._least_limit = self.limit if self.rule == "raise-only" else None
        if self._least_limit and self.ceiling:
            self._least_limit = min(self._least_limit, self.ceiling)
        self._most_limit: Quantity | None = None
        # The request that a rollback leads to, and whether one raises the limit.
        self.restored: Quantity | None = None
        self.restores_limit = False
        # The request it is to get, which each step adjusts; None leaves the container as it is.
        self.wish = wish
        # Each cap that moved the wish, in upstream's words.
        self.notes: list[str] = []
        # Every step asks about the limit, and most of them for the same request.
        self._latest: Outcome = None, None

    def amount(self, quantity: Quantity | None) -> int:
        """As `amount_of`, with 0 for None."""
        if quantity is None:
            return 0
        nanos = quantity.nanos
        return -(-nanos // self._unit) if nanos > 0 else nanos // self._unit

    def like(self, model: Quantity | None, amount: int) -> Quantity:
        """The amount, written in the same family of suffixes as `model`."""
        if model is None:
            return quantity_of(self.resource, amount)
        return Quantity(amount * self._unit, model.format)

    def new_limit(self, request: Quantity | None) -> Quantity | None:
        """The limit that goes with this request; None if no limit is to be set."""
        if request is self._latest[0]:
            return self._latest[1]
        gets, (had, limit) = self.amount(request), self.basis_amounts
        if request is None or not (gets and limit) or self.rule in ("keep", "remove"):
            return None
        if self.rule == "headroom":
            new = self.like(self.limit, gets + (self.amount(self._headroom) or max(0, limit - had)))
        elif not had or (had == limit and self.basis[0] == self.basis[1]):
            new = request
        else:
            # A limit that rounded down to its request could make the pod Guaranteed.
            least = gets + 1 if had <= limit else 0
            new = self.like(self.limit, min(max(limit * gets // had, least), MAX_INT64))
        if self.ceiling:
            new = min(new, self.ceiling)
        if self._least_limit:
            new = max(new, self._least_limit)
        self._latest = request, new
        return new

    def is_off_ratio(self, request: Quantity) -> bool:
        limit, (had, had_limit) = self.new_limit(request), self.basis_amounts
        if had * self.limit_amount != had_limit * self.request_amount:
            return True
        return limit is not None and limit in (self._least_limit, self._most_limit)

    def bound_limit(self, *, least: Quantity | None = None, most: Quantity | None = None) -> None:
        self._least_limit = max(filter(None, (self._least_limit, least)), default=None)
        self._most_limit = most or self._most_limit
        self.ceiling = min(filter(None, (self.ceiling, most)), default=None)
        self.scales_limit &= most is None
        self._latest = None, None

    def lower_floor_to_limit(self) -> bool:
        """False if it was not above the limit that the container has."""
        if not (self.limit and self._least_limit and self.limit < self._least_limit):
            return False
        self._least_limit, self._latest = self.limit, (None, None)
        return True

    def outcome(self, request: Quantity | None) -> Outcome:
        """The request and limit that the container ends up with."""
        if request is None:
            return self.request, self.limit
        if self.rule == "remove":
            return request, None
        new = self.new_limit(request)
        return request, new if new is not None and new.nanos else self.limit

    def raise_to(self, least: Quantity | None, note: str) -> None:
        if self.wish is not None and least is not None and self.wish.nanos < least.nanos and least:
            self.wish = least
            self.notes.append(f"{self.resource} capped to {note}")

    def lower_to(self, most: Quantity | None, note: str) -> bool:
        if self.wish is None or most is None or self.wish.nanos <= most.nanos or not most:
            return False
        self.wish = most
        self.notes.append(f"{self.resource} capped to {note}")
        return True
