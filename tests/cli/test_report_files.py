"""The files that `vpa report` writes, through the real Kustomize and the real Helm."""

import pytest
import yaml

from kubectl_vpa.report.files.helm.files import write_values
from kubectl_vpa.report.files.helm.paths import ANNOTATION, format_keys, parse_keys, parse_rules
from kubectl_vpa.report.files.helm.releases import Member, Release, Releases, release_of
from kubectl_vpa.report.files.helm.values import place
from kubectl_vpa.report.files.kustomize import write_patches
from kubectl_vpa.report.files.patches import Patch
from tests.cli.running import one_line, run
from tests.cli.shop import BIG, Shop
from tests.support.installed import helm
from tests.support.objects import advice
from vpa.kube.wire.common import Meta
from vpa.model.reference import Ref
from vpa.runtime.errors import FatalError
from vpa.sandbox import manifests

WEB, API = Ref("shop", "Deployment", "web"), Ref("shop", "Deployment", "api")
RELEASE = Release("shop", "store")


def cpu(amount):
    return {"requests": {"cpu": amount}}


def patch(ref, **amounts):
    containers = [{"name": name, "resources": cpu(each)} for name, each in amounts.items()]
    body = {
        "apiVersion": "apps/v1",
        "kind": ref.kind,
        "metadata": {"name": ref.name, "namespace": ref.namespace},
        "spec": {"template": {"spec": {"containers": containers}}},
    }
    return Patch(ref, body, [f"Of {ref.name}."])


def save(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))


def resources_in(text):
    pods = {e["metadata"]["name"]: e["spec"]["template"]["spec"] for e in yaml.safe_load_all(text)}
    return {
        f"{name}:{each['name']}": each["resources"]
        for name, pod in pods.items()
        for each in (*pod.get("initContainers", ()), *pod["containers"])
    }


AT_WEB = {"group": "apps", "version": "v1", "kind": "Deployment", "name": "web"}
OPERATION = "- {op: add, path: /spec/template/spec/containers/0/resources/requests/cpu, value: '3'}"
OVERLAYS = {
    "merge": {"patches": [{"patch": yaml.safe_dump(patch(WEB, app="3").body), "target": AT_WEB}]},
    "json": {"patches": [{"patch": OPERATION, "target": AT_WEB}]},
    "older json": {"patchesJson6902": [{"patch": OPERATION, "target": AT_WEB}]},
    "prefix": {"namePrefix": "prod-"},
}


@pytest.mark.parametrize("overlay", OVERLAYS.values(), ids=OVERLAYS)
def test_transformers_win_where_a_component_loses(sandbox, tmp_path, overlay):
    name = overlay.get("namePrefix", "") + "web"
    base = manifests.deployment("shop", "web", BIG)
    del base["metadata"]["namespace"]
    save(tmp_path, {"base/web.yaml": base, "base/kustomization.yaml": {"resources": ["web.yaml"]}})
    write_patches(tmp_path / "sizes", [patch(Ref("shop", "Deployment", name), app="250m")])
    # A later, narrower run, of a namesake.
    said = write_patches(tmp_path / "sizes", [patch(Ref("zoo", "Deployment", name), app="7")])

    def request(**ours):
        index = {"resources": ["../base"], "namespace": "shop"} | overlay | ours
        save(tmp_path, {"prod/kustomization.yaml": index})
        made = resources_in(sandbox.kubectl("kustomize", tmp_path / "prod"))
        return made[f"{name}:app"]["requests"]["cpu"]

    assert request(components=["../sizes/shop"]) == ("3" if name == "web" else "1")
    assert request(transformers=["../sizes/_transformers"]) == "250m"
    assert request(transformers=["../sizes/shop/_transformers"]) == "250m"
    for text in (said[-1], (tmp_path / "sizes/shop/kustomization.yaml").read_text()):
        assert "under `transformers:`" in text and "lose to an overlay's own patches" in text
    if "namePrefix" in overlay:
        (tmp_path / "sizes/shop/deployment-prod-web.yaml").unlink()
        write_patches(tmp_path / "sizes", [])
        assert request(transformers=["../sizes/shop/_transformers"]) == "1"


def deployment(name, containers):
    return f"""
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  annotations: {{{{ toJson (.Values.annotations | default dict) }}}}
spec:
  replicas: 0
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:{containers}
"""


CHART = {
    "Chart.yaml": {"apiVersion": "v2", "name": "store", "version": "1.0.0"},
    "values.yaml": {
        "server": {"resources": BIG["resources"]},
        "sidecars": {"mesh.io": {"resources": cpu("100m")}},
    },
    "templates/web.yaml": deployment(
        "web",
        """
      initContainers:
      - name: proxy
        image: proxy
        restartPolicy: Always
        resources: {{ toJson (index .Values.sidecars "mesh.io" "resources") }}
      containers:
      - {name: app, image: app, resources: {{ toJson .Values.server.resources }} }""",
    ),
    "charts/cache/Chart.yaml": {"apiVersion": "v2", "name": "cache", "version": "1.0.0"},
    "charts/cache/values.yaml": {"resources": BIG["resources"]},
    "charts/cache/templates/cache.yaml": deployment(
        "cache",
        """
      containers:
      - {name: app, image: app, resources: {{ toJson .Values.resources }} }""",
    ),
}


def test_values_render_through_helm_to_the_advised_sizes(sandbox, namespace, tmp_path):
    shop, chart, sizes = Shop(sandbox, namespace), tmp_path / "chart", tmp_path / "sizes"
    own = {"cache": {"annotations": {ANNOTATION: "app=cache.resources"}}}
    save(chart, CHART)
    save(tmp_path, {"own.yaml": own})
    given = "store", chart, "-n", namespace, "-f", tmp_path / "own.yaml"
    helm("install", *given, kubeconfig=sandbox.kubeconfig)
    shop.advise("web", advice(cpu="250m", memory="256Mi"), advice("proxy", cpu="200m"))
    shop.advise("cache", advice(cpu="500m", memory="512Mi"), settings={"cpu-limit": "remove"})
    shop.deploy("plain", replicas=0)
    shop.advise("plain")

    said = shop.run("--helm-values", sizes).stderr
    assert "add --helm-path=deployment/web:proxy=PATH" in said
    assert "1 workload in no Helm release" in said
    shop.sandbox.patch("Deployment", "web", namespace, {"metadata": {"labels": {"only": "me"}}})
    paths = "deployment/web:app=server.resources", r"proxy=sidecars.mesh\.io.resources"
    shop.run("--helm-values", sizes, "-l", "only=me", *(f"--helm-path={each}" for each in paths))

    ours = "-f", sizes / namespace / "store.yaml"
    advised = {
        "web:proxy": cpu("200m"),
        "web:app": {
            "requests": {"cpu": "250m", "memory": "256Mi"},
            "limits": {"cpu": "500m", "memory": "256Mi"},
        },
        "cache:app": {
            "requests": {"cpu": "500m", "memory": "512Mi"},
            "limits": {"memory": "512Mi"},
        },
    }
    assert resources_in(helm("template", *given, *ours)) == advised
    helm("upgrade", *given, *ours, kubeconfig=sandbox.kubeconfig)
    running = resources_in(yaml.safe_dump_all(sandbox.list("Deployment", namespace)))
    assert running == advised | {"plain:app": BIG["resources"]}


def written(root, patches, *flags, members=None, **seen):
    """The values and the notes."""
    members = members or {WEB: Member(RELEASE, {"app": ()}), API: Member(RELEASE, {"app": ()})}
    sizes, notes = place(patches, Releases(members, **seen), parse_rules(flags))
    notes += write_values(root, sizes)
    path = root / "shop" / "store.yaml"
    return yaml.safe_load(path.read_text()) if path.exists() else None, "\n".join(notes)


ALONE = {WEB: Member(RELEASE, {"app": ()})}
UNCERTAIN = {
    "a sidecar": {"members": {WEB: Member(RELEASE, {"app": (), "proxy": ()})}},
    "a workload that is not in the report": {},
    "a kind that may not be listed": {"members": ALONE, "complete": False},
    "a release from elsewhere": {
        "members": {WEB: Member(Release("ops", "store"), {"app": ()})},
        "namespace": "shop",
    },
}


@pytest.mark.parametrize("seen", UNCERTAIN.values(), ids=UNCERTAIN)
def test_a_path_is_assumed_only_for_a_releases_one_container(tmp_path, seen):
    _, notes = written(tmp_path, [patch(WEB, app="1")], **seen)
    assert "deployment/web:app=PATH" in notes and not list(tmp_path.iterdir())
    assert written(tmp_path, [patch(WEB, app="1")], members=ALONE)[0] == {"resources": cpu("1")}


@pytest.mark.parametrize(
    "flags, annotation, key",
    [
        (["a", "app=b"], "", "b"),
        (["a", ":app=b"], "other=x, c", "c"),
        (["app=b", "Deployment/web=d"], "app=c", "d"),
        (["deployment/web=d", "shop/deployment/web:app=e", "zoo/deployment/web:app=f"], "", "e"),
    ],
)
def test_the_most_specific_path_counts(tmp_path, flags, annotation, key):
    members = {WEB: Member(RELEASE, {"app": ()}, annotation)}
    assert written(tmp_path, [patch(WEB, app="1")], *flags, members=members)[0] == {key: cpu("1")}


def test_a_narrower_run_keeps_other_sizes_and_a_new_path_drops_the_old(tmp_path):
    both = [patch(WEB, app="1"), patch(API, app="2")]
    written(tmp_path, both, "deployment/web=wrong", r"deployment/api=a\.b.c")
    values, _ = written(tmp_path, [patch(WEB, app="3")], "right")
    assert values == {"right": cpu("3"), "a.b": {"c": cpu("2")}}
    assert "Of api." in (tmp_path / "shop/store.yaml").read_text()


def test_a_null_is_written_only_for_a_limit_that_is_there_and_then_kept(tmp_path):
    def resources(*limited):
        unlimited = patch(WEB, app="1")
        (entry,) = unlimited.body["spec"]["template"]["spec"]["containers"]
        entry["resources"]["limits"] = {"cpu": None}
        members = {WEB: Member(RELEASE, {"app": limited})}
        values, notes = written(tmp_path, [unlimited], members=members)
        return values["resources"], "`null` removes only" in notes

    assert resources() == (cpu("1"), False)
    assert resources("cpu") == resources() == (cpu("1") | {"limits": {"cpu": None}}, True)


def test_paths_that_clash_change_nothing(tmp_path):
    shared = {"size": cpu("1")}
    assert written(tmp_path, [patch(WEB, app="1"), patch(API, app="1")], "size")[0] == shared
    for path, cause in (("size", "share a path, but differ"), ("size.web", "inside the other")):
        values, notes = written(tmp_path, [patch(WEB, app="2")], path)
        assert values == shared and cause in notes and "stays as it is" in notes


def test_a_path_that_also_fits_a_container_without_a_size_is_refused(tmp_path):
    values, notes = written(tmp_path, [patch(WEB, app="1")], "size")
    assert values is None and "api:app=size" in notes and "only one has a size" in notes
    assert written(tmp_path, [patch(WEB, app="1")], "deployment/web=size")[0] == {"size": cpu("1")}


def test_values_and_the_block_keep_all_that_is_not_advised(sandbox, namespace, tmp_path):
    shop, others = Shop(sandbox, namespace), {"nvidia.com/gpu": "1", "ephemeral-storage": "2Gi"}
    claims = [{"name": "gpu", "request": "one"}]
    own = BIG["resources"] | {"limits": BIG["resources"]["limits"] | others, "claims": claims}
    made = manifests.deployment(
        namespace,
        "web",
        BIG | {"resources": own},
        replicas=0,
        initContainers=[manifests.container("migrate"), manifests.container("wait", cpu="5m")],
        resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}],
    )
    made["metadata"]["annotations"] = {NAME: "store"}
    sandbox.apply(made)
    shop.advise(container_policies=[{"containerName": "*", "controlledResources": ["cpu"]}])
    whole = own | {
        "requests": {"cpu": "250m", "memory": "1Gi"},
        "limits": own["limits"] | {"cpu": "500m"},
    }
    assert shop.rows()["web/app"]["resources"] == whole
    for _ in range(2):  # The second run reads the first's file.
        said = shop.run("--helm-values", tmp_path).stderr
        assert (
            yaml.safe_load((tmp_path / namespace / "store.yaml").read_text())["resources"] == whole
        )
    assert "init container migrate of" in said and "init container wait" not in said


def test_a_flag_for_nothing_and_a_bad_annotation_are_told(tmp_path):
    members = {WEB: Member(RELEASE, {"app": ()}, "app=a[0]")}
    values, notes = written(tmp_path, [patch(WEB, app="1")], "ap=b", members=members)
    assert values is None
    assert "--helm-path=ap=b matches no container" in notes and f"{ANNOTATION}: a[0]" in notes


@pytest.mark.parametrize(
    "edit", [lambda _: "mine: 1\n", lambda ours: ours + "mine: 1\n", lambda ours: ours + "{"]
)
def test_what_someone_else_wrote_is_never_lost(tmp_path, edit):
    written(tmp_path, [patch(WEB, app="1")], members=ALONE)
    path = tmp_path / "shop/store.yaml"
    path.write_text(text := edit(path.read_text()))
    with pytest.raises(FatalError, match="nothing was written"):
        written(tmp_path, [patch(WEB, app="2")], members=ALONE)
    assert path.read_text() == text


SAVED = {
    "with a byte order mark": lambda text: "\ufeff" + text,
    "with the start of a document": lambda text: "---\n" + text,
    "with spaces at the ends of lines": lambda text: text.replace("\n", " \n"),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_file_that_an_editor_has_saved_keeps_its_sizes(tmp_path, saved):
    written(tmp_path / "values", [patch(API, app="2")], "deployment/api=api")
    write_patches(tmp_path / "patches", [patch(API, app="2")])
    for path in tmp_path.rglob("*.y*ml"):
        path.write_text(saved(path.read_text()), encoding="utf-8")
    values, _ = written(tmp_path / "values", [patch(WEB, app="1")], "deployment/web=web")
    assert values == {"api": cpu("2"), "web": cpu("1")}
    write_patches(tmp_path / "patches", [patch(WEB, app="1")])
    copies = yaml.safe_load_all((tmp_path / "patches/_transformers/patches.yml").read_text())
    assert [yaml.safe_load(each["patch"]) for each in copies] == [
        patch(API, app="2").body,
        patch(WEB, app="1").body,
    ]


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("# Written", "# Ours\n# Written", 'has text above "# Written by"'),
        ("  requests:", "\trequests:", r"store.yaml, line 6: found character"),
        ("cpu: ", "cpu:\u00a0", "holds more than the sizes"),
    ],
)
def test_an_edit_that_cannot_be_read_is_named(tmp_path, old, new, cause):
    written(tmp_path, [patch(WEB, app="1")], members=ALONE)
    path = tmp_path / "shop/store.yaml"
    path.write_text(path.read_text().replace(old, new), encoding="utf-8")
    with pytest.raises(FatalError, match=cause):
        written(tmp_path, [patch(WEB, app="2")], members=ALONE)


def test_a_comment_above_a_patch_does_not_drop_it_without_a_word(tmp_path):
    write_patches(tmp_path, [patch(API, app="2")])
    path = tmp_path / "shop/deployment-api.yaml"
    path.write_text("# Reviewed\n" + path.read_text())
    with pytest.raises(FatalError, match="has text above"):
        write_patches(tmp_path, [patch(WEB, app="1")])


INSTANCE, NAME = "app.kubernetes.io/instance", "meta.helm.sh/release-name"


@pytest.mark.parametrize(
    "labels, annotations, release",
    [
        ({INSTANCE: "b"}, {NAME: "a", f"{NAME}space": "ops"}, ("ops", "a")),
        ({INSTANCE: "b", "helm.sh/chart": "store-1.0.0"}, {}, ("shop", "b")),
        ({INSTANCE: "b"}, {}, None),
        ({}, {NAME: "../a"}, None),
        ({}, {NAME: "a", f"{NAME}space": ".."}, None),
    ],
)
def test_the_release_of_a_workload(labels, annotations, release):
    assert release_of(Meta("shop", labels=labels, annotations=annotations)) == release


def test_any_key_can_be_escaped():
    keys = ("a.b", "c=d,e", "f[0]", "g h\\")
    assert parse_keys(format_keys(keys)) == keys


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--helm-path=a", "without --helm-values"),
        ("--helm-values=x --helm-path=sidecars[0].resources", "Helm replaces whole"),
        ("--helm-values=x --helm-path=a..b", "is not like"),
        ("--helm-values=x --helm-path=web:app=a", "is not like"),
        ("--helm-values=x --helm-path=deployment/web:app", "lacks =PATH"),
        ("--helm-values=x --helm-path=app=", "is not like"),
        ("--helm-values=x --helm-path=app=a --helm-path=app=b", "two paths"),
        ("--helm-values=x --patches=./x", "of their own"),
        ("--helm-values=x --nodes", "--nodes"),
        ("--since=7d", "without --realised"),
        ("--realised --since=0s", "above 0"),
        ("--realised --nodes", "looks back"),
        ("--realised --helm-values=x", "looks back"),
        ("--realised --fail-above=30%", "looks back"),
    ],
)
def test_a_wrong_command_line(tmp_path, words, cause):
    assert cause in one_line(run(tmp_path / "none", "report", *words.split()), 2)
