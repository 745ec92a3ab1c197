"""Reading the programs' flags from their Deployments."""

from kubectl_vpa.cluster.installation import find_installation
from tests.support.offline import RecordingClient
from vpa.sandbox import manifests


async def test_files_in_a_programs_pod_are_not_looked_for_here(tmp_path):
    token = str(tmp_path / "absent")
    args = [
        "--prometheus-address=http://127.0.0.1:1",
        f"--prometheus-bearer-token-file={token}",
    ]
    containers = {
        "recommender": {"name": "recommender", "args": [*args, "--storage=prometheus"]},
        "updater": {"name": "updater", "args": args},
    }
    items = [manifests.deployment("snug", f"snug-{name}", c) for name, c in containers.items()]
    client = RecordingClient()
    client.answers["GET", "/deployments"] = {"metadata": {}, "items": items}
    found = await find_installation(client)
    read = [(each.flags.prometheus_bearer_token_file, each.unread) for each in found.running]
    assert read == [(token, ())] * 2
