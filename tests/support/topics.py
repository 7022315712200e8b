"""Reads whole topics."""

from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition


def read_topic(address, topic):
    settings = {"bootstrap.servers": address, "group.id": "reader", "enable.partition.eof": True}
    with closing(Consumer(settings)) as consumer:
        unread = set(consumer.list_topics(topic, 10).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        while unread:
            message = consumer.poll(30)
            if message.error():
                unread.discard(message.partition())
            else:
                yield message
