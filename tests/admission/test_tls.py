import asyncio
import codecs
import ssl
from contextlib import asynccontextmanager

import pytest

from admission.certificate_files import read_authorities, read_pair
from admission.flags import Flags
from admission.tls import CIPHERS, InvalidKeyPair, Tls
from tests.support.installed import (
    LEASES,
    MountedSecret,
    issue,
    registered_bundle,
    served_certificate,
)
from vpa.runtime.flags import parse_flags
from vpa.runtime.pki import KeyPair
from vpa.sandbox import wait_for

AUTHORITY, PAIR = issue("127.0.0.1", "webhook.example")
TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


@asynccontextmanager
async def listening(*words):
    """Gives the server's TLS, and a way to shake hands with it."""
    flags = parse_flags(Flags, words)
    tls = Tls(flags.min_tls_version, flags.ciphers)
    tls.serve(PAIR)
    server = await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", 0, ssl=tls.listener)

    async def shake(authority=AUTHORITY, *, newest=TLS_1_3, ciphers="ALL", name=None):
        client = ssl.create_default_context(cadata=authority.decode())
        client.maximum_version = newest
        client.set_ciphers(ciphers)
        address = server.sockets[0].getsockname()
        _, writer = await asyncio.open_connection(*address, ssl=client, server_hostname=name)
        cipher = writer.get_extra_info("cipher")[0]
        writer.close()
        return cipher

    async with server:
        yield tls, shake


@pytest.mark.parametrize("version", ["", "tls1_2"])
async def test_tls_1_2_is_allowed_by_default(version):
    async with listening(f"--min-tls-version={version}") as (_, shake):
        assert (await shake(newest=TLS_1_2)).startswith("ECDHE-")


async def test_tls_1_3_can_be_required():
    async with listening("--min-tls-version=tls1_3") as (_, shake):
        assert (await shake()).startswith("TLS_")
        with pytest.raises(OSError):
            await shake(newest=TLS_1_2)


@pytest.mark.parametrize("name", [name for name in CIPHERS if "ECDSA" in name])
async def test_only_the_named_ciphers_are_used(name):
    async with listening(f"--tls-ciphers=nonsense:{name},TLS_RSA_WITH_RC4_128_SHA") as (_, shake):
        assert await shake(newest=TLS_1_2) == CIPHERS[name]
        with pytest.raises(OSError):
            await shake(newest=TLS_1_2, ciphers=f"ALL:!{CIPHERS[name]}")
        assert (await shake()).startswith("TLS_")


async def test_with_no_usable_cipher_the_defaults_apply():
    async with listening("--tls-ciphers=TLS_RSA_WITH_RC4_128_SHA") as (_, shake):
        assert (await shake(newest=TLS_1_2)).startswith("ECDHE-")


@pytest.mark.parametrize("name", [None, "webhook.example"], ids=["no SNI", "SNI"])
async def test_new_connections_get_the_new_pair_and_never_a_bad_one(name):
    authority, pair = issue("127.0.0.1", "webhook.example")
    async with listening() as (tls, shake):
        with pytest.raises(InvalidKeyPair, match="does not belong"):
            tls.serve(KeyPair(pair.certificate, PAIR.key))
        await shake(name=name)
        tls.serve(pair)
        await shake(authority, name=name)
        with pytest.raises(ssl.SSLCertVerificationError):
            await shake(name=name)


SAVED_AS = {
    "CRLF": lambda pem: pem.replace(b"\n", b"\r\n"),
    "byte-order mark": lambda pem: codecs.BOM_UTF8 + pem,
    "no last newline": bytes.rstrip,
    "a comment": lambda pem: b"Bag Attributes: caf\xe9\n" + pem,
    "with the key": lambda pem: PAIR.key + pem,
}


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_untidy_files_read_like_clean_ones(tmp_path, saved):
    files = MountedSecret(tmp_path)
    files.write(saved(AUTHORITY), saved(PAIR.certificate), saved(PAIR.key))
    flags, tls = parse_flags(Flags, files.flags), Tls("", [])
    tls.serve(read_pair(flags))
    assert tls.certificate == PAIR.certificate
    assert read_authorities(flags) == [AUTHORITY]


UNUSABLE = {
    "No such file": None,
    "no PEM certificate": (b"", PAIR.key),
    "not unencrypted PEM": (PAIR.certificate, PAIR.key[:100]),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_unusable_files_at_the_start_are_one_fatal_line(chart, tmp_path, cause):
    files = MountedSecret(tmp_path)
    if UNUSABLE[cause]:
        files.write(AUTHORITY, *UNUSABLE[cause])
    with chart.start("admission", *files.flags, wait=False) as webhook:
        assert wait_for("it to end", lambda: webhook.exit_code) == 1
    (line,) = webhook.log().splitlines()
    assert "--tls-cert-file" in line
    assert cause in line


def test_a_bad_pair_leaves_the_old_one_serving(sandbox, chart, tmp_path):
    files, port = MountedSecret(tmp_path), sandbox.free_port()
    files.write(AUTHORITY, PAIR.key + PAIR.certificate, PAIR.key)
    authority, pair = issue()
    with chart.start("admission", *files.flags, f"--port={port}", "--tls-overlap=1s") as webhook:
        files.write(b"", pair.certificate, PAIR.key)
        wait_for("a warning", lambda: "WARNING" in webhook.log())
        assert served_certificate(port) == PAIR.certificate
        assert registered_bundle(sandbox) == AUTHORITY

        def leases():
            found = sandbox.list("Lease", chart.namespace)
            return [each for each in found if each["metadata"]["name"] == LEASES["admission"]]

        (lease,) = wait_for("the Lease", leases)
        assert lease["metadata"]["annotations"]["snug.vpa/certificate"] == PAIR.certificate.decode()

        files.write(authority, pair.certificate, pair.key)
        wait_for("the new pair", lambda: served_certificate(port) == pair.certificate)
        wait_for("the old CA to go", lambda: registered_bundle(sandbox) == authority)
    assert webhook.log().count("WARNING") == 1
    assert PAIR.key.decode().splitlines()[1] not in webhook.log()
