"""The parts of a Kubernetes record that describe a workload or a node, and what a producer must do to fill them.

Every such record has `kind` (one of CONTROLLERS, or Node), `cluster`, `name`, `uid` and, for a workload, `namespace`.

| `type` | Is | And has |
|---|---|---|
| WorkloadObserved, NodeObserved | A snapshot | `sequence` (its resourceVersion), `epoch`, `created`, `labels`, |
| | | `object_conditions`, and `workload_status` or `node_status`. Also `owner` (a Job's is |
| | | `CronJob/NAME`), `deletion_requested`, and a Job's `started` |
| WorkloadDeleted, NodeDeleted | A watch's DELETED | The last snapshot |
| WorkloadOutOfScope | It no longer matches the selector | The last snapshot |
| WorkloadVanished, NodeVanished | A relist lacks it | Only the names |
| JobEnded | See below | |
| Event | A Kubernetes Event | What a pod's has. `uid` may be empty or, as the kubelet writes it, the node's name |

A CronJob's status does not tell of failures. So a snapshot of a Job that has a CronJob as its owner, and a true
Complete or Failed condition, gives a second record, JobEnded. Its `kind`, `name` and `uid` are the CronJob's, from the
owner reference. It has the Job's name in `event_name`, its uid in `event_uid`, its `created`, that one condition in
`object_conditions`, the condition's time as `time`, and nothing else, so that every such snapshot gives the same one.

Time. A snapshot's `time` is the latest time in the object, so that reading it again gives the same event. For a
workload that includes the times of its `managedFields`, which date most changes of status. For a node it includes its
taints' `timeAdded`, and never `lastHeartbeatTime` or `managedFields`. A collector keeps, for each uid, the last `time`
and a digest of the rest less `sequence`. It sends nothing while that digest is the same. If the digest differs, and
the object has no time that is later than the last `time` or of the last few seconds, it sends the time of observation
(in whole seconds, no earlier than the last `time`, and saved first) with `estimated`. It dates a deletion likewise.

Order. A collector sets `seen_by` to `list` on its first snapshot of an object, and to `watch` on those that it dates as
above. It follows a node's first with a copy at the time of observation. The highest (`epoch`, `sequence`) decides the
state, except that a collector's snapshots go before one from a file that is dated no later.

A node's `sequence` is no part of its event's id, so a status heartbeat that changes nothing is the same event. Leave
`updated` out of a node's conditions, and `message` out of those that are as they should be.

Secrets. Only digests of the pod template are sent, never its environment, commands or annotations.

Sight. A Heartbeat or a WatchGap with `watches` set to `workload` or `node` speaks for that part of the cluster alone,
under the subject `workload/CLUSTER` or `node/CLUSTER`. One without it speaks for pods. A collector sends all three. For
a part that it may not list, it sends `reachable: false` with the cause in `message`: what is stored of that part is
then stale, and no workload is ready.
"""

from typing import ClassVar

from msgspec import Struct

from schemas.bodies import published_as
from schemas.records.base import Count, Long, Name
from schemas.times import check_times

WORKLOAD, NODE = "workload", "node"
CONTROLLERS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob")


@published_as("ObjectCondition")
class Condition(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    free_text: ClassVar[tuple[str, ...]] = ("reason", "message")

    type: Name
    status: Name
    reason: str = ""
    message: str = ""
    time: str = ""
    updated: str = ""

    def __post_init__(self) -> None:
        check_times(time=self.time, updated=self.updated)


class WorkloadStatus(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The Avro schema says where each field comes from."""

    free_text: ClassVar[tuple[str, ...]] = ("images",)

    generation: Long = 0
    observed_generation: Long | None = None
    paused: bool = False
    desired: Count = 0
    replicas: Count = 0
    ready: Count = 0
    available: Count | None = None
    updated: Count = 0
    strategy: Name = ""
    partition: Count = 0
    revision: Name = ""
    current_revision: Name = ""
    images: dict[str, str] = {}
    template: Name = ""
    template_without_images: Name = ""
    succeeded: Count = 0
    failed: Count = 0
    finished: str = ""
    schedule: Name = ""
    last_scheduled: str = ""
    last_succeeded: str = ""

    def __post_init__(self) -> None:
        check_times(finished=self.finished, last_scheduled=self.last_scheduled, last_succeeded=self.last_succeeded)


class NodeStatus(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    unschedulable: bool = False
    kubelet_version: Name = ""
    boot_id: Name = ""
