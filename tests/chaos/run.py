"""One seeded run on Kafka."""

from random import Random

from benchmarks import workload
from tests.chaos.cluster import FAULTS, Cluster
from tests.chaos.ledger import Ledger
from tests.chaos.traffic import Traffic


def schedule(faults, random):
    """Every kind equally often, in a shuffled order."""
    names = [name for _ in range(0, faults, len(FAULTS)) for name in random.sample(list(FAULTS), len(FAULTS))]
    return names[:faults]


def break_and_compare(folder, events, streams, faults, seed, report=print):
    """Each of the named faults strikes during a burst. Afterwards a loss is planted, which must be noticed."""
    random, ledger = Random(seed), Ledger()
    with Cluster(folder) as cluster:
        cluster.start()
        traffic = Traffic(workload.records(10**9, streams, seed), cluster.kafka, ledger, cluster.replicas, seed)
        cluster.check_traffic = traffic.check
        traffic.start()
        try:
            for number, name in enumerate(faults, 1):
                cluster.until_whole()
                report(f"fault {number} of {len(faults)}, after {ledger.records:,} records: {name}")
                traffic.burst(-(-events // len(faults)))
                FAULTS[name](cluster, random)
            traffic.finish()
        finally:
            traffic.abandon()
        report(f"catching up with {ledger.records:,} records")
        cluster.until_whole()
        for replica in cluster.replicas:
            cluster.until(replica.catches_up(), "the backlog to be folded")
        report("comparing")
        found = ledger.compare(cluster.database, cluster.replicas)
        assert ledger.notices_a_planted_loss(cluster.database), "the comparison missed a planted loss"
        return found
