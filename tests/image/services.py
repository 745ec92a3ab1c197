"""Makes Services work in the guest, with the real kube-proxy and the real controllers."""

from ipaddress import IPv4Network

from tests.image.build import INPUTS
from tests.vm.machine import GUEST_ADDRESS, HOST_ALIAS
from tests.vm.node import NAME, RealNode
from vpa.sandbox import wait_for
from vpa.sandbox.control_plane import SERVICE_RANGE, Extras
from vpa.sandbox.manifests import Manifest

# The address of the Service `kubernetes`, by which pods know the API server.
_API_ADDRESS = str(IPv4Network(SERVICE_RANGE)[1])


def control_plane_extras(egress_flag: str) -> Extras:
    return Extras(
        api_server_flags=(egress_flag,),
        controllers=("endpointslice", "root-ca-cert-publisher"),
        certificate_names=(_API_ADDRESS,),
    )


def route_services(node: RealNode) -> None:
    (port,) = node.sandbox.get("Service", "kubernetes", "default")["spec"]["ports"]
    node.sandbox.apply(_api_server_slice(port))
    node.machine.run(
        # The guest's own connections need a route before kube-proxy's rules see them. This one
        # leads to an empty bridge, so what those rules pass over goes nowhere.
        "ip link add services type bridge\n"
        "ip link set services up\n"
        f"ip route add {SERVICE_RANGE} dev services src {GUEST_ADDRESS}\n"
        # qemu knows no way back to a pod's address.
        f"iptables -t nat -A POSTROUTING -d {HOST_ALIAS} ! -s {GUEST_ADDRESS} -j MASQUERADE\n"
        f"setsid {INPUTS}/kube-proxy --kubeconfig=/etc/kubeconfig --hostname-override={NAME} "
        "--conntrack-max-per-core=0 >/var/log/kube-proxy.log 2>&1 &",
        timeout=180,
    )

    def routed() -> bool:
        rules = node.machine.run("iptables-save -t nat", timeout=180)
        return f"--to-destination {HOST_ALIAS}:{port['targetPort']}" in rules

    wait_for("kube-proxy to route to the API server", routed, timeout=300)


def _api_server_slice(port: Manifest) -> Manifest:
    """The API server cannot publish this itself, since it knows only its loopback address."""
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {
            "namespace": "default",
            "name": "kubernetes",
            "labels": {"kubernetes.io/service-name": "kubernetes"},
        },
        "addressType": "IPv4",
        "endpoints": [{"addresses": [HOST_ALIAS]}],
        "ports": [{"name": port["name"], "port": port["targetPort"]}],
    }
