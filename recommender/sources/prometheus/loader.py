"""Loading history, for the recommender, `vpa report` and `vpa simulate` alike.

A namespace at a time: which pods it had, whose they were, and then what they used.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass

from prometheus_client import CollectorRegistry

from recommender.history.history import History
from recommender.sources.flags import SourceFlags
from recommender.sources.prometheus.attribution import LiveObjects, attribute, guess_workloads
from recommender.sources.prometheus.builder import BackfillBuilder, BackfillRequest
from recommender.sources.prometheus.busiest import BusiestReplicas
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.discovery import Discovery, Schema
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.inventory import read_inventory, read_namespaces
from recommender.sources.prometheus.reader import Reader
from recommender.sources.prometheus.state_metrics import StateMetrics, find_state_metrics
from recommender.sources.prometheus.states import Batch
from vpa.kube.cluster import Cluster
from vpa.model.reference import Ref

_WORKLOADS_A_BATCH = 200


@dataclass(frozen=True, slots=True)
class HistoryLoader:
    """Every method raises SourceError if Prometheus fails."""

    flags: SourceFlags
    connection: Connection
    schema: Schema

    @classmethod
    async def connect(cls, flags: SourceFlags, *, now: float) -> "HistoryLoader":
        """For a command, which has no connection to share and serves no metrics."""
        connection = Connection(flags.access(), CollectorRegistry())
        return cls(flags, connection, await Discovery(flags, connection).schema(now=now))

    async def state_metrics(self, namespace: str, *, now: float) -> StateMetrics:
        """What `read` needs to know of the namespace, with the gaps that its history will have."""
        return await find_state_metrics(
            self.connection,
            self.schema,
            namespace,
            now=now,
            longest_seconds=self.flags.history_length,
        )

    async def read(
        self,
        state: StateMetrics,
        requests: list[BackfillRequest],
        live: LiveObjects,
        grid: Grid,
        history: History,
        busiest: BusiestReplicas | None = None,
    ) -> AsyncIterator[Batch]:
        """For workloads of one namespace, a batch at a time. Each comes whole or not at all.

        Pass the results through `with_states`, and merge them into `history`, which is left as
        it is.
        """
        reader = Reader(self.connection, self.schema, state, grid)
        found, kills = await reader.pods_and_kills()
        inventory = await read_inventory(reader, self.flags, found, live.pods)
        targets = [request.workload for request in requests]
        pods = await asyncio.to_thread(attribute, inventory, live, targets)
        for first in range(0, len(requests), _WORKLOADS_A_BATCH):
            batch = requests[first : first + _WORKLOADS_A_BATCH]
            workloads_of: dict[str, list[Ref]] = {}
            containers: dict[str, set[str]] = {}
            for request in batch:
                for pod in pods[request.workload]:
                    workloads_of.setdefault(pod, []).append(request.workload)
                    containers.setdefault(pod, set()).update(request.containers)
            named = None if any(request.others for request in batch) else containers
            builder = BackfillBuilder(history.empty_copy(), grid, batch, workloads_of)
            oldest = grid.end - self.flags.history_length
            clocked = {
                pod for each in batch if _by_the_clock(each, oldest) for pod in pods[each.workload]
            }
            for by_the_clock in (False, True):
                some = [pod for pod in workloads_of if (pod in clocked) == by_the_clock]
                async for page in reader.read(some, kills, named, by_the_clock=by_the_clock):
                    builder.add(page)
                    if busiest:
                        busiest.add(page, workloads_of)
            yield batch, builder.results()

    async def load_without_cluster(self, grid: Grid) -> BusiestReplicas:
        """For every workload in the flags' scope, as far as Prometheus alone can tell them."""
        busiest, scope = BusiestReplicas(grid), self.flags.vpa_object_namespace
        for namespace in await read_namespaces(self.connection, self.schema, scope, grid):
            state = await self.state_metrics(namespace, now=grid.end)
            reader = Reader(self.connection, self.schema, state, grid)
            inventory = await read_inventory(reader, self.flags, await reader.pods(), ())
            workloads_of = guess_workloads(inventory, namespace)
            async for page in reader.read(workloads_of, {}):
                busiest.add(page, workloads_of)
        return busiest


def _by_the_clock(request: BackfillRequest, oldest: float) -> bool:
    """The CPU of a short run depends on where the steps cut it, so for Jobs they never move.

    That leaves out up to a step at the start of each span, which a gap in history cannot afford.
    """
    whole = all(start <= oldest for start in request.starts)
    return whole and request.workload.kind in ("Job", "CronJob")


def live_objects(
    cluster: Cluster, namespace: str, targets: Iterable[Ref], pods: Mapping[str, list[Ref]]
) -> LiveObjects:
    workloads = [each for cache in cluster.workloads.values() for each in cache.where(namespace)]
    scales = (cluster.workload(ref) for ref in targets if not ref.built_in)
    return LiveObjects([*workloads, *filter(None, scales)], pods)
