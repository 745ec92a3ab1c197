"""A certificate of the webhook's own, which its replicas share in one Secret."""

import base64
from http import HTTPStatus
from typing import Any

import msgspec

from admission import rotation
from admission.flags import Flags
from admission.registration import Registrar, Registrations, own_address, own_host, persist
from admission.rotation import Schedule, Step, StoredCertificate
from admission.tls import InvalidKeyPair, Tls
from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import SECRET
from vpa.kube.lease import own_namespace
from vpa.kube.webhooks import Identity
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger
from vpa.runtime.pki import KeyPair

log = Logger(__name__)

# cert-manager's names, so that its injector can copy ca.crt into someone else's registration.
_KEYS = ("tls.crt", "tls.key", "ca.crt")


class SecretCertificate:
    """The serving certificate, issued and renewed by the webhook in a Secret."""

    def __init__(
        self, flags: Flags, tls: Tls, registrar: Registrar, client: Client, clock: Clock
    ) -> None:
        self._flags = flags
        self._tls = tls
        self._registrar = registrar
        self._client = client.unthrottled()
        self._clock = clock
        self._schedule = Schedule(own_host(flags), flags.tls_lifetime, flags.tls_overlap)
        self._name = f"{own_namespace()}/{flags.tls_secret}"
        # A certificate from the Secret, and since when the registration is seen to trust it.
        self._trusted = b"", 0.0

    async def load(self) -> None:
        async def attempt() -> None:
            self._tls.serve((await self._sync((await self._registrar.read()).bundle)).pair)

        try:
            await persist(attempt, self._clock, "Cannot get a certificate, retrying")
        except ApiError as error:
            raise FatalError(
                f"cannot keep a certificate in the Secret {self._name} ({error.message}); create "
                "it and grant get and update on it, or give --tls-cert-file and --tls-private-key"
            ) from None

    async def bundle(self, registered: bytes) -> bytes:
        return (await self._sync(registered)).bundle

    async def follow(self) -> None:
        warned = False
        async for _ in self._clock.every(self._flags.tls_poll_seconds):
            try:
                await self.tend()
                warned = False
            except ApiError as error:
                # A conflict is another replica doing the same work.
                if not warned and error.status != HTTPStatus.CONFLICT:
                    warned = True
                    log.warning("Cannot look after the certificate", secret=self._name, cause=error)

    async def tend(self) -> None:
        # In this order, a bundle that another replica has just outdated loses its precondition.
        seen = await self._registrar.read()
        stored = await self._sync(seen.bundle)
        if self._flags.register_webhook and seen.bundle != stored.bundle:
            await self._registrar.set_bundle(seen, stored.bundle)
        new = stored.pair.certificate
        if not self._trusts(seen, new):
            self._trusted = b"", 0.0
        elif self._trusted[0] != new:
            self._trusted = new, self._clock.monotonic()
        if new != self._tls.certificate and (
            self._trusted_for(new, self._flags.tls_settle_seconds)
            or not self._trusts(seen, self._tls.certificate)
        ):
            self._tls.serve(stored.pair)
            log.info("Serving a new certificate", secret=self._name)

    def _trusts(self, seen: Registrations, certificate: bytes) -> bool:
        identity = Identity(own_address(self._flags), certificate)
        return not identity.problem(seen.registrations, now=self._clock.now())

    def _trusted_for(self, certificate: bytes, seconds: float) -> bool:
        trusted, since = self._trusted
        return trusted == certificate and self._clock.monotonic() - since >= seconds

    async def _sync(self, registered: bytes) -> StoredCertificate:
        """Read the Secret, and take the step that is due by compare-and-swap."""
        secret, stored = await self._read()
        now = self._clock.now()
        step = self._schedule.due(stored, now=now) if self._loads(stored.pair) else Step.RENEW
        if step is Step.RENEW:
            stored = self._schedule.renewed(stored, registered, now=now)
            await self._write(secret, stored)
            log.info("Issued a certificate", secret=self._name, host=self._schedule.host)
        # After an outage the overlap may be over on paper, with no replica switched yet.
        elif step is Step.RETIRE and self._trusted_for(
            stored.pair.certificate, self._flags.tls_overlap
        ):
            stored = rotation.retired(stored)
            await self._write(secret, stored)
        return stored

    def _loads(self, pair: KeyPair) -> bool:
        try:
            self._tls.check(pair)
        except InvalidKeyPair:
            return False
        return True

    async def _read(self) -> tuple[dict[str, Any], StoredCertificate]:
        secret: dict[str, Any] = {"metadata": {"name": self._flags.tls_secret}}
        try:
            body = await self._client.get(SECRET.path(own_namespace(), self._flags.tls_secret))
            secret |= msgspec.json.decode(body, type=dict[str, Any])
        except msgspec.DecodeError:
            raise ApiError(0, f"the answer for {self._name} is not a Secret") from None
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        data = secret.setdefault("data", {})
        certificate, key, bundle = (base64.b64decode(data.get(name) or "") for name in _KEYS)
        return secret, StoredCertificate(KeyPair(certificate, key), bundle)

    async def _write(self, secret: dict[str, Any], stored: StoredCertificate) -> None:
        values = stored.pair.certificate, stored.pair.key, stored.bundle
        secret["data"] |= zip(_KEYS, values, strict=True)  # msgspec writes bytes as base64.
        if "resourceVersion" in secret["metadata"]:
            await self._client.replace(SECRET.path(own_namespace(), self._flags.tls_secret), secret)
        else:
            await self._client.create(SECRET.path(own_namespace()), secret)
