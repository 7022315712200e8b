"""The kinds of fault for any source. Each is a function that returns at the fault's end, when the way is clear."""

import signal
import time
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from chaos.mishaps import restore_target, stray_write
from chaos.rig import SERVICES
from chaos.workload import SCHEMA
from support.brokers import delete_topic, expire, log_sizes, lose_tails
from support.waiting import eventually
from tailrace.crash_points import Point


@dataclass(frozen=True)
class Kind:
    name: str
    strike: Callable
    weight: float  # the cheap ones are the more frequent
    loses: bool = False  # messages, the source's log or rows, so that tables must be copied again
    copies: bool = False  # it asks for a copy, during which the targets must stay right
    splits: bool = False  # its transaction has DDL, at which the targets commit
    early: bool = True  # unless it loses something, it can strike during the first copy


def shared_kinds(shape):
    links = ["source", "mysql", "postgres", "redis", *(["kafka"] if shape.brokers == 1 else [])]
    topics = ["changes", "marks", "routed"]
    found = [
        *(Kind(f"kill {name}", partial(kill_service, name), 4) for name in SERVICES),
        *(Kind(f"stop {name}", partial(stop_service, name), 1) for name in SERVICES),
        *(Kind(f"kill {name} server", partial(kill_server, name), 1) for name in ("source", "mysql", "postgres")),
        Kind("kill redis server", partial(kill_server, "redis"), 2),
        *(Kind(f"cut {name}", partial(cut, name), 4) for name in links),
        *(Kind(f"stall {name}", partial(stall, name), 2) for name in links),
        *(Kind(f"silence {name}", partial(silence, name), 0.4) for name in links),
        Kind("flush redis", flush_redis, 4),
        Kind("restore redis", restore_redis, 4),
        *(Kind(f"crash {point}", partial(crash, point), 2) for point in Point if _is_reached(point, shape)),
        Kind("kill scrub", partial(kill_service, "scrub"), 2),
        *(Kind(f"stray write to {name}", partial(stray_write, name), 1, early=False) for name in ("mysql", "postgres")),
        *(Kind(f"restore {name}", partial(restore_target, name), 0.5, loses=True) for name in ("mysql", "postgres")),
        *(Kind(f"expire {name}", partial(lose_topic, name, expire), 0.4, loses=True) for name in topics),
        *(
            Kind(f"delete {name}", partial(lose_topic, name, delete_topic), 0.4, loses=True)
            for name in [*topics, "state"]
        ),
    ]
    if shape.brokers == 1:
        return [*found, Kind("kill kafka server", kill_broker, 1), Kind("lose tail", lose_tail, 1, loses=True)]
    return [*found, Kind("lose one of three", lose_broker, 5)]


def _is_reached(point, shape):
    unreached = ("after-flush", "between-halves", *(() if shape.two_phase else ("decision", "between-commits")))
    return not any(word in point for word in unreached)


def kill_service(service, rig, _):
    rig.deployment.kill(rig.active(service))
    rig.deployment.start()


def stop_service(service, rig, _):
    """It wakes as a zombie, once its standby has carried changes that came after."""
    child = rig.deployment.children[rig.active(service)]
    child.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    try:
        rig.await_load()
        rig.catch_up()
    finally:
        child.send_signal(signal.SIGCONT)
    return time.monotonic() - began


def kill_server(name, rig, _):
    server = {"source": rig.primary, "redis": rig.redis, **rig.targets}[name]
    server.kill()
    server.start()


def kill_broker(rig, _):
    rig.brokers[0].kill()
    rig.brokers[0].start()


def lose_broker(rig, chance):
    """The pipeline must move on the other two. The next fault waits until all three have every message again."""
    broker = chance.choice(rig.brokers)
    broker.kill()
    began = time.monotonic()
    rig.await_load()
    rig.catch_up()
    took = time.monotonic() - began
    broker.start()

    def in_step():
        topics = rig.kafka.admin.list_topics(timeout=30).topics.values()
        return all(len(partition.isrs) == 3 for topic in topics for partition in topic.partitions.values())

    eventually(in_step, 120, pause=0.5)
    return took


def lose_tail(rig, chance):
    """Each partition goes back to a moment of its own, or all to the same one."""
    broker, moments = rig.brokers[0], []
    with rig.much_ddl():
        for _ in range(3):
            moments.append(log_sizes(broker))
            rig.await_load(4)
    rig.catch_up()
    with _maybe_stopped(rig, chance):
        broker.kill()
        moments = moments[:1] if chance.random() < 0.4 else [*moments, log_sizes(broker)]
        lose_tails(broker, lambda _: chance.choice(moments))
        broker.start()


def cut(name, rig, _):
    rig.proxy(name).cut()


def stall(name, rig, chance):
    with rig.proxy(name).stalled():
        time.sleep(chance.choice([0.3, 0.3, 1, 1, 4]))
        if chance.random() < 0.5:  # what was under way may or may not have arrived
            rig.proxy(name).cut()


def silence(name, rig, _):
    rig.proxy(name).silence()


def flush_redis(rig, _):
    with rig.redis_client() as redis:
        redis.flushall()


def restore_redis(rig, chance):
    with rig.redis_client() as redis, redis.pipeline() as batch:
        batch.flushall()
        for key, value in chance.choice(rig.old_redis).items():
            batch.restore(key, 0, value)
        batch.execute()


def crash(point, rig, _):
    deployment = rig.deployment
    deployment.arm(point)
    if point is Point.CAPTURE_INSIDE_TRANSACTION:
        rig.commit_large_transaction()
    with rig.much_ddl() if "notice" in point or "schema" in point else nullcontext():
        deployment.await_crash(point)


def lose_topic(name, lose, rig, chance):
    """While the topic's readers are down, or under them."""
    topic = rig.kafka.changes(SCHEMA) if name == "changes" else getattr(rig.kafka, name)
    readers = {"routed": ["mysql", "postgres"], "state": SERVICES}.get(name, ["router"])
    with stopped(rig, *readers) if lose is expire or chance.random() < 0.4 else nullcontext():
        with rig.much_ddl():
            rig.await_load(8)
        lose(rig.kafka, topic)


def _maybe_stopped(rig, chance):
    return stopped(rig, *(service for service in SERVICES if chance.random() < 0.25))


@contextmanager
def stopped(rig, *services):
    for service in services:
        rig.deployment.kill(*rig.processes(service))
    yield
    rig.deployment.start()
