"""The names of pods and containers, whose cgroups' paths hold only ids."""

from __future__ import annotations

from stallscope.common.times import HOUR
from stallscope.schemas.columns import Column, Lifetime, Table, Tier

REPEAT_AFTER_NS = 6 * HOUR

CONTAINER_NAMES = Table(
    "container_names",
    Tier.SUMMARY,
    "What a cgroup belongs to. Written when its threads are first seen, again if more is learnt, and every "
    "six hours while it has any.",
    key=("cgroup",),
    lifetime=Lifetime.HISTORY,
    columns=(
        Column("cgroup", "Text", "the path, as its threads have it"),
        Column("namespace", "Text", "its pod's namespace; empty outside Kubernetes"),
        Column("pod", "Text", "its pod's name; empty outside Kubernetes"),
        Column("container", "Text", "its container's name; empty for a pod's sandbox"),
    ),
    since=8,
)
