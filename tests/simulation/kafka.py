"""A Kafka broker in memory, with transactions and fencing, behind the client calls that Tailrace makes."""

from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from simulation.scheduler import EPOCH, Waiters
from tailrace.errors import Unavailable
from tailrace.topics.client import Kafka


@dataclass(eq=False)
class Transaction:
    state: str = "open"
    partitions: dict = field(default_factory=dict)  # with its messages in each


COMMITTED, MARKER = Transaction("committed"), Transaction("marker")


class Message:
    __slots__ = ("_error", "_key", "_offset", "_value", "appended", "log", "time", "transaction")

    def __init__(self, log, offset, key=None, value=None, transaction=MARKER, time=0, appended=0.0, error=None):
        self.log, self.transaction, self.time, self.appended = log, transaction, time, appended
        self._offset, self._key, self._value, self._error = offset, key, value, error

    def topic(self):
        return self.log.topic

    def partition(self):
        return self.log.number

    def offset(self):
        return self._offset

    def key(self):
        return self._key

    def value(self):
        return self._value

    def error(self):
        return self._error


@dataclass(eq=False)
class Partition:
    topic: str
    number: int
    messages: list = field(default_factory=list)  # by offset
    low: int = 0  # those before it have expired
    readers: list = field(default_factory=list)

    def stable_end(self):
        return next((m.offset() for m in self.messages if m.transaction.state == "open"), len(self.messages))

    def wake(self):
        for reader in self.readers:
            reader.waiters.wake()


class Broker:
    def __init__(self, scheduler, on_commit):
        self.scheduler = scheduler
        self.topics = {}
        self.producers = {}  # the latest of each transactional id
        self.restarts = 0
        self._on_commit = on_commit

    def call(self):
        if self.scheduler.call():
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    def partitions(self):
        return [partition for partitions in self.topics.values() for partition in partitions]

    def append(self, log, key=None, value=None, transaction=MARKER, time=0):
        now = self.scheduler.now
        time = time or int((EPOCH + now) * 1000)
        log.messages.append(message := Message(log, len(log.messages), key, value, transaction, time, now))
        return message

    def end(self, transaction, state):
        transaction.state = state
        for log, messages in transaction.partitions.items():
            self.append(log)
            log.wake()
            if state == "committed":
                self._on_commit(log.topic, messages)

    def lose_tails(self, since):
        """Restart without what each partition got after the moment that `since` gives for it."""
        self.restarts += 1
        for log in self.partitions():
            moment = since()
            while len(log.messages) > log.low and log.messages[-1].appended > moment:
                log.messages.pop()
            log.wake()

    def expire(self, log):
        log.low = log.stable_end()

    def redeliver(self, log):
        """Its consumers lose their offsets, and begin again at the earliest."""
        for reader in log.readers:
            reader.positions[log] = log.low
        log.wake()


class Producer:
    def __init__(self, broker, transactional_id):
        self._broker, self._id, self._restarts = broker, transactional_id, broker.restarts
        self._queue, self.transaction = [], None
        if transactional_id:
            broker.call()
            if (earlier := broker.producers.get(transactional_id)) is not None and earlier.transaction:
                broker.end(earlier.transaction, "aborted")
            broker.producers[transactional_id] = self

    def __len__(self):
        return len(self._queue)

    def _call(self):
        self._broker.call()
        if self._id and self._broker.producers[self._id] is not self:
            raise KafkaException(KafkaError(KafkaError._FENCED))
        if self._id and self._restarts != self._broker.restarts:
            raise KafkaException(KafkaError(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER))

    def produce(self, topic, value=None, key=None, partition=0, on_delivery=None, timestamp=0):
        key, value = (each.encode() if isinstance(each, str) else each for each in (key, value))
        self._queue.append((self._broker.topics[topic][partition], key, value, timestamp, on_delivery))

    def flush(self, _seconds):
        if self._queue:
            self._call()
        queue, self._queue = self._queue, []
        for log, key, value, time, on_delivery in queue:
            message = self._broker.append(log, key, value, self.transaction or COMMITTED, time)
            if self.transaction:
                self.transaction.partitions.setdefault(log, []).append(message)
            else:
                log.wake()
            if on_delivery:
                on_delivery(None, message)
        return 0

    def begin_transaction(self):
        self.transaction = Transaction()

    def commit_transaction(self, _seconds):
        self._end("committed")
        self._broker.call()  # the answer may be lost

    def abort_transaction(self, _seconds):
        self._end("aborted")

    def _end(self, state):
        self._call()
        self._broker.end(self.transaction, state)
        self.transaction = None


class Consumer:
    """It reads only what is committed."""

    def __init__(self, broker, *, ends):
        self._broker, self._ends = broker, ends
        self.positions = {}
        self.waiters = Waiters(broker.scheduler)
        self._reported = {}  # the last end of each partition that it has told of

    def _log(self, partition):
        return self._broker.topics[partition.topic][partition.partition]

    def assign(self, partitions):
        self.close()
        self.incremental_assign(partitions)

    def incremental_assign(self, partitions):
        for partition in partitions:
            self.positions[log := self._log(partition)] = partition.offset
            log.readers.append(self)

    def incremental_unassign(self, partitions):
        for log in map(self._log, partitions):
            del self.positions[log]
            log.readers.remove(self)

    def close(self):
        for log in self.positions:
            log.readers.remove(self)
        self.positions = {}

    def consume(self, most, _seconds):
        found, most = [], most if self._broker.scheduler.random.random() < 0.9 else min(most, 2)
        for log, at in self.positions.items():
            messages = log.messages
            if not log.low <= at <= len(messages):
                at = log.low
            while at < len(messages) and len(found) < most and (state := messages[at].transaction.state) != "open":
                if state == "committed":
                    found.append(messages[at])
                at += 1
            self.positions[log] = at
            if self._ends and len(found) < most and self._reported.get(log) != at:
                self._reported[log] = at
                found.append(Message(log, at, error=KafkaError(KafkaError._PARTITION_EOF)))
        return found

    def poll(self, seconds):
        found = self.waiters.until(lambda: self.consume(1, 0), seconds)
        return found[0] if found else None

    def position(self, partitions):
        return [TopicPartition(p.topic, p.partition, self.positions.get(self._log(p), -1)) for p in partitions]

    def get_watermark_offsets(self, partition, timeout=None, *, cached=False):
        return self._log(partition).low, len(self._log(partition).messages)

    def offsets_for_times(self, partitions, _seconds):
        self._broker.call()
        [asked], log = partitions, self._log(partitions[0])
        later = (m.offset() for m in log.messages[log.low :] if m.time >= asked.offset and m.transaction is not MARKER)
        return [TopicPartition(asked.topic, asked.partition, next(later, -1))]


class MemoryKafka(Kafka):
    def __init__(self, broker, pipeline):
        super().__init__(pipeline)
        self._broker = broker

    @property
    def admin(self):
        raise Unavailable("kafka", "the simulated broker has no settings to tell")

    def _ensure(self, wanted, config=None):
        for topic, count in wanted.items():
            partitions = self._broker.topics.setdefault(topic, [Partition(topic, number) for number in range(count)])
            self._partitions[topic] = len(partitions)

    def topic_ids(self, topics):
        return {topic: topic if topic in self._broker.topics else None for topic in topics}

    def true_ends(self, partitions, *, committed=False):
        with self.faults():
            self._broker.call()
        logs = [self._broker.topics[each.topic][each.partition] for each in partitions]
        return [log.stable_end() if committed else len(log.messages) for log in logs]

    def producer(self, transactional_id=None):
        with self.faults():
            return Producer(self._broker, transactional_id)

    def consumer(self, *, ends=False, **_):
        return Consumer(self._broker, ends=ends)
