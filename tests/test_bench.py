"""The benchmarks' stand-in must put the programs to work, or its figures would flatter them."""

import os
import subprocess
from collections import Counter, defaultdict

import msgspec
import pytest

from admission.flags import Flags as WebhookFlags
from admission.review import Reviewer
from bench.fleet import builds, launcher, objects, staging
from bench.fleet.history import day_of_checkpoints
from bench.fleet.mix import Mix
from bench.fleet.offline import DirectClient, MovedClock, as_webhook, join
from bench.fleet.stand_in import StandIn
from recommender.flags import Flags as RecommenderFlags
from recommender.loop import Recommender
from tests.support.offline import flags_from
from updater.flags import Flags as UpdaterFlags
from updater.loop import Updater
from vpa.kube.kinds import STATE
from vpa.sandbox import SandboxError


async def staged(fleet, clock):
    stand_in = StandIn(fleet.nodes, clock.now)
    client = DirectClient(stand_in)
    await staging.create(client, fleet.members, fleet.surroundings(), wait=False)
    await stand_in.step()
    return stand_in, client


async def test_a_quiet_fleet_is_left_alone_and_a_busy_one_rolls_back_just_what_is_harmed():
    clock, fleet = MovedClock(), Mix(14, nodes=3)
    stand_in, client = await staged(fleet, clock)
    pods = await staging.running_pods(client)
    await staging.apply(client, day_of_checkpoints(fleet.members, pods, now=clock.at))
    flags = flags_from(UpdaterFlags, {"use-admission-controller-status": "false"})
    *looping, reviewer = (
        await join(stand_in, clock, lambda context: Recommender(RecommenderFlags(), context)),
        await join(stand_in, clock, lambda context: Updater(flags, context)),
        await join(stand_in, clock, lambda context: Reviewer(WebhookFlags(), context.cluster)),
    )
    stand_in.controllers.webhook = as_webhook(reviewer)
    seen = defaultdict(set)

    async def minute():
        clock.at += 60
        for program in looping:
            await stand_in.step()
            await program.run_pass()
        await stand_in.step()
        for name, state in await staging.states(client):
            seen[state].add(name)

    for _ in range(2):
        await minute()
    assert not stand_in.done
    assert set().union(*seen.values()) == {each.vpa_name for each in fleet.members}
    for number in range(4):
        await staging.busy_minute(client, fleet.members, number)
        await minute()
    harmed = {each.name: each.harm for each in fleet.members if each.harm}
    assert sorted(harmed.values()) == ["oom", "unready"]
    assert seen[staging.ROLLBACK] == harmed.keys() <= seen[staging.PROBATION]
    assert stand_in.done.keys() == {"eviction", "resize"}


def test_the_fleet_has_every_kind_and_about_ten_pods_a_vpa():
    fleet = Mix(1000, nodes=2000)
    kinds = Counter(each.kind for each in fleet.members)
    assert kinds.keys() == {"Deployment", "StatefulSet", "CronJob", "DaemonSet"}
    assert kinds["DaemonSet"] == 2
    assert 9_500 < sum(each.replicas for each in fleet.members) < 10_500
    assert len({objects.sizes(n, "app", 1)["memory"] for n in range(1000)}) > 800


def test_a_build_gets_the_same_fleet_less_the_settings_that_it_would_refuse():
    new, old = Mix(200, 4), Mix(200, 4, lambda name: name not in ("profile", "size-by"))
    assert (new.left_out, old.left_out) == (set(), {"profile", "size-by"})
    assert list(map(objects.workload, new.members)) == list(map(objects.workload, old.members))
    given = str([*old.surroundings(), *map(objects.vpa, old.members)])
    assert "profile" not in given
    assert "size-by" not in given
    assert "min-history-before-decrease" in given


async def test_usage_is_selected_by_namespace_and_label_but_never_paged():
    stand_in, _ = await staged(Mix(10, nodes=3), MovedClock())

    def workloads(namespace, **query):
        items = msgspec.json.decode(b"".join(stand_in.pod_metrics(namespace, query)))["items"]
        return [objects.number_of(each["metadata"]["name"]) for each in items]

    assert workloads("agents", limit="1") == [0, 0, 0, 1, 1, 1]
    assert workloads("", labelSelector="app in (service-1)") == [1, 1, 1]


def test_each_manager_of_a_record_drops_only_its_own_fields():
    stand_in = StandIn(1, MovedClock().now)
    for manager, status in (("a", {"x": 1, "y": 1}), ("b", {"z": 1}), ("a", {"x": 2})):
        body = {"metadata": {"name": "web"}, "status": status}
        stand_in.write("PATCH", STATE.path("n", "web"), body, {"fieldManager": manager})
    assert stand_in.read(STATE.plural, ("n", "web"))["status"] == {"x": 2, "z": 1}


def test_a_build_is_not_completed_from_another_tree(tmp_path):
    (tmp_path / "updater").mkdir()
    (tmp_path / "updater" / "__init__.py").touch()
    main = "from vpa.program import run\ndef main(): run('updater', None, None)"
    (tmp_path / "updater" / "main.py").write_text(main)
    # It has no `vpa`, and finds that of this tree as it would through an editable install.
    command = builds.Build("partial", tmp_path).command("updater")
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.path.append({str(builds.ROOT)!r})")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"not from {tmp_path}" in done.stderr


def test_a_folder_that_is_no_source_tree_is_refused(tmp_path):
    with pytest.raises(SandboxError, match=f"it has no {launcher.PACKAGES[0]}/"):
        builds.folder_or_revision(str(tmp_path), tmp_path)


def test_the_commands_may_have_upstreams_names(tmp_path):
    (tmp_path / "updater").touch()
    commands = builds.Build("commands", tmp_path, is_source=False)
    assert commands.command("updater") == [tmp_path / "updater"]
    with pytest.raises(SandboxError, match="neither vpa-recommender nor recommender"):
        commands.command("recommender")
