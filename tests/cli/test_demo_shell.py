"""The lines that `vpa demo --keep` gives for another terminal."""

import subprocess

from kubectl_vpa.demo.run import exports


def test_they_are_all_that_a_bare_shell_needs(sandbox, namespace, tmp_path):
    commands = [
        f"kubectl get namespace {namespace} -o name",
        "vpa --version",
        'echo "$PROMETHEUS_USERNAME:$PROMETHEUS_PASSWORD"',
    ]
    script = "\n".join([*exports(sandbox, prometheus=True), *commands])
    bare = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    said = subprocess.check_output(["/bin/sh", "-ec", script], env=bare, text=True)
    found, version, login = said.splitlines()
    assert (found, login) == (f"namespace/{namespace}", "snug:sandbox")
    assert version.startswith("Snug")
