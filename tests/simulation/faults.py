"""What can go wrong in a history, and what operators do. Each strikes in the middle of some call of a server."""

from contextlib import suppress

from simulation.world import TARGET
from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError
from tailrace.topics.requests import Request, Requester, read_plan


class Faults:
    def __init__(self, world):
        self._world, self._scheduler, self._random = world, world.scheduler, world.scheduler.random
        self.unfinished = 0  # how many have yet to be mended
        self._kinds = {
            self.crash: 6,
            self.zombie: 4,
            self.lost_connection: 3,
            self.second_writer: 1,
            self.flushed_redis: 1,
            self.lost_tail: 1.5,
            self.expiry: 1.5,
            self.redelivery: 1.5,
            self.locked_table: 2,
            self.held_table: 1,
            self.slow_schema_change: 0.5,
            self.moved_tables: 3,
            self.recopy: 10 if world.postgresql else 1.5,  # sparse rows are at risk only during a copy
        }

    def strike(self):
        [fault] = self._random.choices(list(self._kinds), self._kinds.values())
        subject = fault()
        self._world.tell(f"fault: {fault.__name__.replace('_', ' ')} {subject or ''}")

    def _later(self, seconds, mend):
        def run():
            self._scheduler.sleep(seconds)
            mend()
            self.unfinished -= 1

        self.unfinished += 1
        self._scheduler.start(run, "mend")

    def _victim(self):
        working = [process for process in self._world.processes if not process.frozen]
        return self._scheduler.caller if self._scheduler.caller in working else self._random.choice(working)

    def _table(self):
        return self._random.choice(sorted(self._world.source.tables))

    def _send(self, act):
        """Operators repeat a command that fails."""
        while True:
            with suppress(TailraceError):
                return act(Requester(self._world.kafka))

    def crash(self):
        self._world.kill(process := self._victim())
        self._world.start(process.name)
        return process.name

    def zombie(self):
        """A process freezes, another takes its place, and then it wakes and goes on as if nothing had happened."""
        world, process = self._world, self._victim()
        process.frozen, seconds = True, self._random.uniform(0.05, 0.8)
        if world.transactional or process.name != "writer":
            world.redis.end_leases(process)
        else:
            seconds += 8  # a writer that its target cannot fence counts on the length of its lease
        world.start(process.name)

        def wake():
            self._scheduler.thaw(process)
            self._scheduler.sleep(0.3)
            if process in world.processes:
                world.kill(process)

        self._later(seconds, wake)
        return process.name

    def lost_connection(self):
        (process := self._victim()).failing = True
        return process.name

    def second_writer(self):
        self._world.start("writer")

    def flushed_redis(self):
        if self._world.transactional:
            self._world.redis.flush()
        else:
            self._world.redis.values.clear()

    def lost_tail(self):
        now, random = self._scheduler.now, self._random
        self._world.promises.kafka_has_lost = True
        moment = now - random.uniform(0, 0.4)
        self._world.broker.lose_tails(random.choice([lambda: moment, lambda: random.uniform(moment, now)]))

    def _expiring_partition(self):
        compacted = self._world.kafka.state, self._world.kafka.positions(TARGET)
        return self._random.choice([log for log in self._world.broker.partitions() if log.topic not in compacted])

    def expiry(self):
        """Its reader is down meanwhile, so that there is something unread to lose."""
        world, log = self._world, self._expiring_partition()
        name = "writer" if log.topic == world.kafka.routed else "router"
        for process in [each for each in world.processes if each.name == name and not each.frozen]:
            world.kill(process)
        self._scheduler.sleep(self._random.uniform(0, 0.3))
        world.promises.kafka_has_lost = True
        world.broker.expire(log)
        world.start(name)
        return f"{log.topic}[{log.number}]"

    def redelivery(self):
        self._world.broker.redeliver(log := self._expiring_partition())
        return f"{log.topic}[{log.number}]"

    def locked_table(self):
        self._world.target.locked.add(name := self._table())
        self._later(self._random.uniform(0.1, 0.8), lambda: self._world.target.locked.discard(name))
        return name

    def held_table(self):
        self._world.target.refusing.add(name := self._table())

        def mend():
            self._world.target.refusing.discard(name)
            self.resume()

        self._later(self._random.uniform(0.1, 0.5), mend)
        return name

    def resume(self):
        self._send(lambda requester: requester.send(Request("resume", TARGET)))

    def slow_schema_change(self):
        self._world.target.slow_seconds = 2.5

    def moved_tables(self):
        """`tailrace apply` pins tables to other channels, or makes one critical."""
        world, random = self._world, self._random
        world.promises.whole = False
        channels = [*range(world.file.channels)] * 3 + ["critical"]
        rules = {str(name): {"channel": random.choice(channels)} for name in world.source.tables}

        def apply(requester):
            if plan := read_plan(world.kafka):
                requester.put_into_effect(plan.followed_by(Pipeline.model_validate(world.settings | {"rules": rules})))

        self._send(apply)
        return {name: rule["channel"] for name, rule in rules.items()}

    def recopy(self):
        self._send(lambda requester: requester.send(Request("recopy", TARGET, reason="tailrace recopy")))
