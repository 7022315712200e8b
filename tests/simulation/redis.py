"""A Redis in memory, with the commands that the status store uses. Nothing in it expires but leases."""

from functools import partial

from tailrace.runtime.status_store import StatusStore


class Redis:
    def __init__(self, scheduler):
        self.scheduler = scheduler
        self.values = {}
        self.members = {}  # by service and member, in the order that they came: its process, and when its lease ends

    def flush(self):
        self.values, self.members = {}, {}

    def end_leases(self, process):
        self.members = {key: lease for key, lease in self.members.items() if lease[0] is not process}

    def get(self, key):
        return self.values.get(key)

    def set(self, key, value, ex=None):
        self.values[key] = str(value)

    def getset(self, key, value):
        old, self.values[key] = self.values.get(key), value
        return old

    def delete(self, key):
        self.values.pop(key, None)

    def hset(self, key, mapping):
        self.values.setdefault(key, {}).update(mapping)

    def hdel(self, key, *fields):
        for field in fields:
            self.values.get(key, {}).pop(field, None)

    def hgetall(self, key):
        return dict(self.values.get(key, {}))

    def sadd(self, key, member):
        self.hset(key, {member: None})

    def spop(self, key, _count):
        return list(self.values.pop(key, ()))

    def expire(self, *_):
        pass

    lpush = ltrim = expire  # only the console reads that list

    def pipeline(self, transaction):
        return Pipeline(self)


class Pipeline:
    def __init__(self, redis):
        self._redis, self._commands = redis, []

    def __getattr__(self, command):
        def add(*arguments, **keywords):
            self._commands.append(partial(getattr(self._redis, command), *arguments, **keywords))
            return self

        return add

    def execute(self):
        return [command() for command in self._commands]


class MemoryStatusStore(StatusStore):
    def __init__(self, redis, pipeline):
        self._redis, self._prefix, self._address = redis, f"tailrace:{pipeline.name}:", "memory"

    def join(self, service, member, seconds):
        redis, now = self._redis, self._redis.scheduler.now
        redis.members = {key: lease for key, lease in redis.members.items() if lease[1] >= now}
        redis.members[service, member] = redis.scheduler.process, now + seconds
        return [name for own, name in redis.members if own == service]

    def leave(self, service, *members):
        for member in members:
            self._redis.members.pop((service, member), None)
