"""The command `vpa-admission-controller`."""

from admission.certificate_files import FileCertificate, uses_files
from admission.certificate_secret import SecretCertificate
from admission.flags import Flags
from admission.heartbeat import Heartbeat
from admission.listener import Limits, listening
from admission.registration import Registrar
from admission.review import Reviewer
from admission.server import webhook_handler
from admission.tls import Tls
from vpa.program import Context, run
from vpa.runtime.logs import Logger

log = Logger(__name__)


async def serve(flags: Flags, context: Context) -> None:
    cluster, clock = context.cluster, context.cluster.clock
    tls = Tls(flags.min_tls_version, flags.ciphers)
    registrar = Registrar(flags, cluster.client, clock)
    certificate = (
        FileCertificate(flags, tls, registrar, clock)
        if uses_files(flags)
        else SecretCertificate(flags, tls, registrar, cluster.client, clock)
    )
    await certificate.load()
    reviewer = Reviewer(flags, cluster)
    handler = webhook_handler(reviewer, context.registry)
    await cluster.start(context.tasks)
    if flags.feature_gates.cpu_startup_boost:
        await reviewer.resize_discovery.refresh()
        context.tasks.create_task(reviewer.resize_discovery.keep_fresh())
    async with listening(handler, flags.listen_address, flags.port, tls.listener, Limits()):
        if flags.register_webhook:
            await registrar.register(certificate.bundle)
        context.tasks.create_task(certificate.follow())
        context.health.ready = True
        log.info("Started", vpas=len(cluster.autoscalers), port=flags.port)
        await Heartbeat(flags, cluster, lambda: tls.certificate).run()


def main() -> None:
    run("vpa-admission-controller", Flags, serve)
