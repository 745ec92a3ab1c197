"""The command `vpa-admission-controller`."""

import ssl
from pathlib import Path

from admission.flags import Flags
from admission.heartbeat import Heartbeat
from admission.registration import register
from admission.review import Reviewer
from admission.server import webhook_app
from vpa.program import Context, run
from vpa.runtime.health import listening
from vpa.runtime.logs import Logger

log = Logger(__name__)


async def serve(flags: Flags, context: Context) -> None:
    cluster = context.cluster
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(flags.tls_cert_file, flags.tls_private_key)
    chain, bundle = Path(flags.tls_cert_file).read_bytes(), Path(flags.client_ca_file).read_bytes()
    app = webhook_app(Reviewer(flags, cluster), context.registry)
    await cluster.start(context.tasks)
    async with listening(app, flags.listen_address, flags.port, flag="--port", tls=tls):
        if flags.register_webhook:
            await register(cluster.client, flags, bundle)
        context.health.ready = True
        log.info("Started", vpas=len(cluster.autoscalers), port=flags.port)
        await Heartbeat(flags, cluster, lambda: chain).run()


def main() -> None:
    run("vpa-admission-controller", Flags, serve)
