"""The three programs as the chart runs them, each with a proxy, a token and a clock of its own."""

import re
import ssl
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import yaml

from tests.cluster.stage import wait_for_lease
from tests.faults.proxy import Proxy
from tests.faults.witness import Witness
from tests.support.installed import discard
from tests.support.scripted import kubeconfig_text
from vpa.kube.client import connect
from vpa.sandbox import wait_for
from vpa.sandbox.background import Background
from vpa.sandbox.loopback import HOST, Endpoint

# The programs' first tokens are good for as long as this Secret exists.
TOKEN_HOLDER = "token-holder"
ELECTION = [
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=200ms",
    "--kube-api-qps=0",
]
FLAGS = {
    "admission": ["--status-lease-update-interval=1s"],
    "recommender": ["--recommender-interval=200ms", *ELECTION],
    "updater": ["--updater-interval=200ms", "--patience-passes=300", *ELECTION],
}


class Program:
    def __init__(self, name, installation, proxy, folder, flags):
        self.name, self.proxy = name, proxy
        self.processes = []
        self._installation, self._flags = installation, flags
        self._folder = folder
        folder.mkdir()
        self.set_clock(0)
        user = {"tokenFile": str(folder / "token")}
        self._write("kubeconfig", kubeconfig_text(f"http://{HOST}:{proxy.port}", user))

    @property
    def process(self):
        return self.processes[-1]

    def start(self):
        env = {"CLOCK_OFFSET": str(self._folder / "offset")}
        options = {"kubeconfig": self._folder / "kubeconfig", "env": env, "wait": False}
        self.processes.append(self._installation.start(self.name, *self._flags, **options))

    def wait_until_started(self):
        self.process.wait_until_ready("/ready")
        if self.name != "admission":  # A standby is ready too.
            wait_for(f"the {self.name}'s first pass", self.passes)

    def set_token(self, token):
        self._write("token", token)

    def set_clock(self, ahead_seconds):
        self._write("offset", str(ahead_seconds))

    def total(self, series):
        """The sum of the series in /metrics that match the pattern."""
        found = re.findall(rf"^\w*{series}\S* (\S+)$", self.process.metrics(), re.MULTILINE)
        return sum(map(float, found))

    def passes(self):
        return self.total(r'execution_latency_seconds_count\{step="total"')

    def let_pass(self, passes):
        """Whole ones, so not counting the one that is under way."""
        last = self.passes() + passes + 1
        wait_for(f"{passes} passes of the {self.name}", lambda: self.passes() >= last)

    @contextmanager
    def logging(self, words):
        """The block ends once the program has logged these words anew."""
        before = self.process.log().count(words)
        yield
        wait_for(
            f"the {self.name} to say {words}", lambda: self.process.log().count(words) > before
        )

    def _write(self, name, text):
        (self._folder / "next").write_text(text)
        (self._folder / "next").replace(self._folder / name)


class Rig:
    def __init__(self, programs, witness, api_server):
        self.programs, self.witness, self._api_server = programs, witness, api_server
        self.admission, self.recommender, self.updater = programs

    def api_server_refuses(self, token):
        asking = replace(self._api_server, headers={"Authorization": f"Bearer {token}"})
        return asking.request("/api")[0] == 401


@contextmanager
def running(sandbox, installation, folder):
    url = yaml.safe_load(sandbox.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
    tls = ssl.create_default_context(cafile=sandbox.ca_file)
    api_server = Endpoint(urlsplit(url).port, tls=tls)
    # A webhook that restarts is found at its old address, as behind a Service.
    port = sandbox.free_port()
    flags = FLAGS | {"admission": [*FLAGS["admission"], f"--port={port}"]}
    holder = {"namespace": installation.namespace, "name": TOKEN_HOLDER}
    sandbox.apply({"apiVersion": "v1", "kind": "Secret", "metadata": holder})
    with ExitStack() as stack:
        stack.callback(discard, sandbox, "Secret", TOKEN_HOLDER, installation.namespace)
        background = stack.enter_context(Background())
        witness = Witness(
            background.enter(connect(str(sandbox.kubeconfig), agent="witness", qps=0, burst=0))
        )
        for cache in (witness.pods, witness.vpas):
            background.spawn(cache.run())
        programs = []
        for name in flags:
            proxy = background.enter(Proxy(api_server.url, tls).serving())
            programs.append(
                program := Program(name, installation, proxy, folder / name, flags[name])
            )
            program.set_token(installation.token(name, bound_to=TOKEN_HOLDER))
            program.start()
            stack.callback(lambda program=program: program.process.stop())
        for program in programs:
            program.wait_until_started()
        wait_for_lease(sandbox, installation)
        yield Rig(programs, witness, api_server)
    assert [program.process.exit_code for program in programs] == [0, 0, 0]
