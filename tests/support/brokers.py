"""Kafka clusters, and the accidents that lose their messages."""

import os

from confluent_kafka import TopicPartition

from support.waiting import eventually
from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.server import HOST, free_port


def cluster(folder, size):
    """Brokers that are yet to be started, all at once."""
    brokers = [KafkaServer(folder / f"kafka{number}") for number in range(size)]
    voters = ",".join(f"{number}@{HOST}:{each._port('controller-port')}" for number, each in enumerate(brokers))
    for number, broker in enumerate(brokers):
        (broker.folder / "cluster-id").write_text(brokers[0]._cluster_id)
        broker.settings = {
            "node.id": number,
            "controller.quorum.voters": voters,
            "transaction.state.log.replication.factor": size,
            "transaction.state.log.min.isr": size // 2 + 1,
            "min.insync.replicas": size // 2 + 1,
            "offsets.topic.replication.factor": size,
        }
    return brokers


def advertise(broker, port):
    """Send its clients to another port. It still talks to itself directly, as it does to end a transaction."""
    own = f"OWN://{HOST}:{free_port()}"
    broker.settings |= {
        "listeners": f"PLAINTEXT://{broker.address},{own},CONTROLLER://{HOST}:{broker._port('controller-port')}",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port},{own}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,OWN:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "OWN",
    }


def log_sizes(broker):
    """Of every segment but the cluster's metadata, which is the only log that Kafka syncs."""
    segments = (path for path in broker.data.glob("*/*.log") if not path.parent.name.startswith("__cluster_metadata"))
    return {path: path.stat().st_size for path in segments}


def lose_tails(broker, sizes_of):
    """Leave a killed broker as a power cut would. `sizes_of(partition)` gives the `log_sizes` that reached the disk."""
    for path, size in log_sizes(broker).items():
        os.truncate(path, min(size, sizes_of(path.parent.name).get(path, 0)))


def delete_topic(kafka, topic):
    known = kafka.topic_ids([topic])
    kafka.admin.delete_topics([topic])[topic].result()
    eventually(lambda: kafka.topic_ids([topic]) != known)


def expire(kafka, topic):
    """All that it holds, as its retention would in time."""
    numbers = kafka.admin.list_topics(topic, 30).topics[topic].partitions
    for deleted in kafka.admin.delete_records([TopicPartition(topic, number, -1) for number in numbers]).values():
        deleted.result()
