"""Finding the webhook among the cluster's registrations, and judging whether it can be called."""

from dataclasses import dataclass
from urllib.parse import urlsplit

import msgspec
from cryptography import x509
from msgspec import field

from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import POD, VPA, WEBHOOK_CONFIGURATION, Kind
from vpa.kube.wire.common import LabelSelector, Meta, Wire, selector
from vpa.model.selector import NAMESPACE_NAME_LABEL, Selector
from vpa.model.trust import certificates_in, distrust, hosts_of, names_host

# On the webhook's Lease.
ADDRESS_ANNOTATION = "snug.vpa/address"
CERTIFICATE_ANNOTATION = "snug.vpa/certificate"
PROBLEM_ANNOTATION = "snug.vpa/problem"
# Why it was renewed with no proof that the API server reaches the webhook.
UNCHECKED_ANNOTATION = "snug.vpa/unchecked"
# Upstream renews the Lease without clearing the others. They count while this is its holder.
HOLDER_ANNOTATION = "snug.vpa/holder"

# The webhook gives a VPA its default mode, so a dry run of this shows whether it was called.
PROBE = {
    "apiVersion": VPA.api_version,
    "kind": VPA.name,
    "metadata": {"generateName": "snug-probe-"},
    "spec": {"targetRef": {"kind": "Deployment", "name": "snug-probe"}},
}


class _Service(Wire):
    namespace: str
    name: str


class _ClientConfig(Wire):
    url: str = ""
    service: _Service | None = None
    ca_bundle: bytes = b""


class _Rule(Wire):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()


class Hook(Wire):
    """One entry of a MutatingWebhookConfiguration's `webhooks`."""

    name: str
    client_config: _ClientConfig
    rules: list[_Rule] | None = None
    namespace_selector: LabelSelector = field(default_factory=LabelSelector)
    object_selector: LabelSelector = field(default_factory=LabelSelector)
    match_conditions: list[msgspec.Raw] | None = None

    @property
    def address(self) -> str:
        """`host:port` for a URL; for a Service the name that its certificate must have."""
        service = self.client_config.service
        return (
            service_address(service.namespace, service.name)
            if service
            else url_address(self.client_config.url)
        )

    @property
    def host(self) -> str:
        return host_of(self.address)

    @property
    def namespaces(self) -> Selector:
        return selector(self.namespace_selector)

    @property
    def selects_by_name(self) -> bool:
        """Whether a namespace's name is all that counts. AKS, for one, adds terms on labels."""
        return all(term.key == NAMESPACE_NAME_LABEL for term in self.namespaces.requirements)

    @property
    def sees_probes(self) -> bool:
        """Whether `PROBE` is sure to be sent to it, in a namespace that it selects."""
        unlabelled = selector(self.object_selector).matches({})
        return self.sees_new(VPA) and unlabelled and not self.match_conditions

    def sees_new(self, kind: Kind) -> bool:
        return any(
            {"*", "CREATE"} & set(rule.operations)
            and {"*", kind.group} & set(rule.api_groups)
            and {"*", "*/*", kind.plural} & set(rule.resources)
            for rule in self.rules or ()
        )


class Registration(Wire):
    """A MutatingWebhookConfiguration."""

    metadata: Meta
    webhooks: list[Hook] | None = None


class _Registrations(Wire):
    items: list[Registration] | None = None


def service_address(namespace: str, name: str) -> str:
    return f"{name}.{namespace}.svc"


def url_address(url: str) -> str:
    """Empty if it has no host or a bad port."""
    try:
        parts = urlsplit(url)
        return f"{parts.hostname}:{parts.port or 443}" if parts.hostname else ""
    except ValueError:
        return ""


def host_of(address: str) -> str:
    return address.rpartition(":")[0] or address


async def read_registrations(client: Client) -> list[Registration]:
    """By a list each time, since the stock role may not watch them."""
    body = await client.get(WEBHOOK_CONFIGURATION.path(), timeout=5)
    try:
        return msgspec.json.decode(body, type=_Registrations).items or []
    except msgspec.DecodeError as error:
        raise ApiError(0, f"unreadable {WEBHOOK_CONFIGURATION}: {error}") from None


@dataclass(frozen=True, slots=True)
class Identity:
    """What the webhook says of itself on its Lease."""

    address: str
    certificate: bytes

    def hooks(self, registrations: list[Registration]) -> list[tuple[str, Hook]]:
        """Those that call us, each with the name of its registration."""
        every = [(r.metadata.name, hook) for r in registrations for hook in r.webhooks or ()]
        if exact := [(name, hook) for name, hook in every if hook.address == self.address]:
            return exact
        # Someone else registered us, under a name that no flag told us. The certificate knows it.
        served = certificates_in(self.certificate)
        return [(name, hook) for name, hook in every if served and self._alias(served[0], hook)]

    def _alias(self, certificate: x509.Certificate, hook: Hook) -> bool:
        if hook.host == host_of(self.address):
            return False  # Another port of our host is another server.
        # A wildcard covers our neighbours too, but they have no interest in VPAs.
        wildcard = hook.host not in hosts_of(certificate)
        return names_host(certificate, hook.host) and (not wildcard or hook.sees_new(VPA))

    def problem(self, registrations: list[Registration], *, now: float) -> str:
        """Why the API server cannot have new pods sized by us; empty if it can."""
        served = certificates_in(self.certificate)
        problems = [
            (
                name,
                distrust(served, hook.client_config.ca_bundle, hook.host, now=now)
                if served
                else "",
            )
            for name, hook in self.hooks(registrations)
            if hook.sees_new(POD)
        ]
        if not problems:
            return f"no MutatingWebhookConfiguration sends new pods to {self.address}"
        name, problem = min(problems, key=lambda each: each[1])
        return problem and f"the webhook is registered as {name}, but {problem}"
