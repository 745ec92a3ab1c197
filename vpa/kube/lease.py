"""Leases, written by compare-and-swap since the stock roles allow no patch."""

import os
from datetime import datetime
from http import HTTPStatus
from typing import Any

import msgspec

from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import LEASE

# Whole, so that a write keeps the fields that others set.
LeaseObject = dict[str, Any]


def own_namespace() -> str:
    return os.environ.get("NAMESPACE") or "kube-system"


def last_renewed(lease: LeaseObject) -> float:
    stamps = lease["metadata"].get("creationTimestamp"), lease["spec"].get("renewTime")
    return max((datetime.fromisoformat(stamp).timestamp() for stamp in stamps if stamp), default=0)


class Lease:
    """Reads and writes one Lease."""

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client = client.unthrottled()
        self.namespace = namespace
        self.name = name

    def blank(self) -> LeaseObject:
        return {"metadata": {"namespace": self.namespace, "name": self.name}, "spec": {}}

    async def read(self) -> LeaseObject | None:
        try:
            body = await self._client.get(LEASE.path(self.namespace, self.name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise
        try:
            return self.blank() | msgspec.json.decode(body, type=LeaseObject)
        except msgspec.DecodeError as error:
            raise ApiError(0, f"the answer for {self} is not a Lease: {error}") from None

    async def write(self, lease: LeaseObject) -> bool:
        """Store a lease that came from `read` or `blank`. False if someone else wrote first."""
        try:
            if "resourceVersion" in lease["metadata"]:
                await self._client.replace(LEASE.path(self.namespace, self.name), lease)
            else:
                await self._client.create(LEASE.path(self.namespace), lease)
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT:
                return False
            raise
        return True

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
