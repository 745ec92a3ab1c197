"""A certificate that someone else keeps in files, followed as they change."""

from http import HTTPStatus
from pathlib import Path

from admission.flags import Flags
from admission.registration import Registrar, own_host
from admission.tls import InvalidKeyPair, Tls
from vpa.kube.client import ApiError
from vpa.model.trust import certificates_in, distrust, pem_certificates
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger
from vpa.runtime.pki import KeyPair

log = Logger(__name__)

_POLL_SECONDS = 1.0


def uses_files(flags: Flags) -> bool:
    defaults = Path(flags.tls_cert_file), Path(flags.tls_private_key)
    return flags.names_certificate_files or any(path.exists() for path in defaults)


def read_pair(flags: Flags) -> KeyPair:
    try:
        certificate, key = _read(flags.tls_cert_file), _read(flags.tls_private_key)
    except OSError as error:
        raise InvalidKeyPair(f"{error.filename}: {error.strerror}") from None
    # The certificate goes on the Lease, and its file may hold the key as well.
    return KeyPair(b"".join(pem_certificates(certificate)), key)


def read_authorities(flags: Flags) -> list[bytes]:
    try:
        return pem_certificates(_read(flags.client_ca_file))
    except OSError:
        return []


def _read(path: str) -> bytes:
    return Path(path).read_text(encoding="utf-8-sig", errors="replace").encode()


class FileCertificate:
    """The serving certificate, from files that someone else renews."""

    def __init__(self, flags: Flags, tls: Tls, registrar: Registrar, clock: Clock) -> None:
        self._flags = flags
        self._tls = tls
        self._registrar = registrar
        self._clock = clock
        self._tried: KeyPair | str = ""
        self._authorities: list[bytes] = []
        # Authorities that left the file. Other replicas may not have seen that yet.
        self._outgoing: list[bytes] = []
        self._retire_at = 0.0
        self._warned = False

    async def load(self) -> None:
        try:
            self._tried = read_pair(self._flags)
            self._tls.serve(self._tried)
        except InvalidKeyPair as error:
            raise FatalError(f"cannot use --tls-cert-file and --tls-private-key: {error}") from None
        if self._flags.register_webhook and not read_authorities(self._flags):
            log.warning(
                "No certificate in --client-ca-file, so caBundle is left as it is",
                file=self._flags.client_ca_file,
            )

    async def bundle(self, registered: bytes) -> bytes:
        authorities = read_authorities(self._flags)
        if not authorities:
            return registered  # cert-manager's injector may be filling it in.
        self._adopt(authorities, registered)
        return b"".join(authorities + self._outgoing)

    async def follow(self) -> None:
        earlier = None
        async for _ in self._clock.every(min(_POLL_SECONDS, self._flags.tls_poll_seconds)):
            pair, authorities = found = self._look()
            # Only what two looks agree on, since three files do not change in one instant.
            if found == earlier:
                if self._flags.register_webhook and not await self._keep_bundle(authorities):
                    continue
                if pair != self._tried:
                    self._switch(pair)
            earlier = found

    def _look(self) -> tuple[KeyPair | str, list[bytes]]:
        """The pair, or else why there is none, and the authorities."""
        try:
            return read_pair(self._flags), read_authorities(self._flags)
        except InvalidKeyPair as error:
            return str(error), read_authorities(self._flags)

    def _switch(self, pair: KeyPair | str) -> None:
        self._tried = pair
        try:
            if isinstance(pair, str):
                raise InvalidKeyPair(pair)
            self._tls.serve(pair)
        except InvalidKeyPair as error:
            log.warning("The certificate files are unusable; the old pair stays", cause=error)
        else:
            log.info("Serving a new certificate", file=self._flags.tls_cert_file)

    async def _keep_bundle(self, authorities: list[bytes]) -> bool:
        """False while a new pair should wait for the registration to trust it."""
        try:
            if authorities and authorities != self._authorities:
                await self._publish(authorities)
            elif self._outgoing and self._clock.monotonic() >= self._retire_at:
                await self._retire()
        except ApiError as error:
            if not self._warned and error.status != HTTPStatus.CONFLICT:
                self._warned = True
                log.warning("Cannot update caBundle, retrying", cause=error)
            return not error.transient
        self._warned = False
        return True

    async def _publish(self, authorities: list[bytes]) -> None:
        seen = await self._registrar.read()
        bundle = b"".join(pem_certificates(*authorities, seen.bundle))
        if bundle != seen.bundle:
            await self._registrar.set_bundle(seen, bundle)
        self._adopt(authorities, seen.bundle)
        await self._clock.sleep(self._flags.tls_settle_seconds)

    def _adopt(self, authorities: list[bytes], registered: bytes) -> None:
        self._authorities = authorities
        self._outgoing = [pem for pem in pem_certificates(registered) if pem not in authorities]
        self._retire_at = self._clock.monotonic() + self._flags.tls_overlap

    async def _retire(self) -> None:
        served, now = certificates_in(self._tls.certificate), self._clock.now()
        host = own_host(self._flags)
        if served and distrust(served, b"".join(self._authorities), host, now=now):
            return  # The pair has not followed its authority yet.
        seen = await self._registrar.read()
        every = pem_certificates(*self._authorities, seen.bundle)
        bundle = b"".join(pem for pem in every if pem not in self._outgoing)
        if bundle != seen.bundle:
            await self._registrar.set_bundle(seen, bundle)
        self._outgoing = []
