"""Bucket servers on loopback: the real MinIO, and a small stand-in for both clouds."""

from devtools.buckets.environment import ACCESS_KEY, TOKEN, pointed_at
from devtools.buckets.minio_server import minio
from devtools.buckets.stand_in import StandIn
from devtools.buckets.store import Reply, Request

__all__ = ["ACCESS_KEY", "TOKEN", "Reply", "Request", "StandIn", "minio", "pointed_at"]
