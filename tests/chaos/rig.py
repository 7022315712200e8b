"""The servers and services that a campaign strikes, and the checks after each blow."""

import re
import shutil
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from redis import Redis

from chaos.watcher import Watcher
from chaos.workload import SCHEMA, SUMS
from support.brokers import advertise, cluster
from support.databases import MySQL, PostgreSQL, differences
from support.proxy import Proxy
from support.replicas import LIGHT
from support.waiting import eventually
from tailrace.runtime.reports import writer_service
from tailrace.runtime.status_store import StatusStore
from tailrace.topics.client import Kafka
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.postgresql import PostgreSQLServer
from tailrace_control.local.redis import RedisServer
from tailrace_control.local.server import start_together

SERVICES = ["capture", "router", "mysql", "postgres"]
_PREPARED = {"mysql": "XA RECOVER", "postgres": "SELECT gid FROM pg_prepared_xacts"}
_LOSS = re.compile(
    "expired|begins again|was deleted|no longer has its binlog|lost or replaced|no longer in the target"
    "|every table will be copied again"
)
_COPIED = re.compile("will be copied")
_ASKED = "tailrace recopy"
_ALARM = re.compile("differs in|is held in|has drifted|never showed")


@dataclass(frozen=True)
class Shape:
    brokers: int = 1
    pinned: bool = False  # rules divide the tables between two channels; otherwise the settings are the defaults
    two_phase: bool = False

    @classmethod
    def of(cls, seed):
        return cls(3 if seed % 5 == 0 else 1, pinned=seed % 2 == 0, two_phase=seed % 4 == 2)


class Rig(ABC):
    """The services reach each server through a proxy, except three brokers. The load and the checks go direct.

    Each kind of source has a subclass, which passes its servers as `sources`, by the names of their proxies.
    """

    sums = SUMS
    copying = False  # the first copy is being held back, so that faults can strike during it

    def __init__(self, folder, shape, seed, sources):
        self.shape = shape
        self.sources = sources
        self.brokers = cluster(folder, shape.brokers)
        self.redis = RedisServer(folder / "redis")
        self.targets = {
            "mysql": MySQLServer(folder / "mysql", settings=LIGHT | {"skip_log_bin": None}),
            "postgres": PostgreSQLServer(folder / "postgres"),
        }
        self.old_redis = []
        self._leftovers = set()
        self._log_read = 0
        with ExitStack() as self._resources:
            self._start_servers()
            self._fill_source()
            self._deploy(folder)
            self.load = self._own(self._workload(seed))
            self.watchers = {
                name: self._own(Watcher(server, self.sums, shape.two_phase and _PREPARED[name], excused=self.copying))
                for name, server in self.targets.items()
            }
            self._resources = self._resources.pop_all()

    @property
    @abstractmethod
    def primary(self):
        """The server that the load writes to."""

    @abstractmethod
    def commit_large_transaction(self):
        """Commit one that spans several marks."""

    @abstractmethod
    def _source_database(self):
        """Return a new connection to the primary, as a `Database`."""

    @abstractmethod
    def _fill_source(self): ...

    @abstractmethod
    def _deployment(self, folder, each, **settings):
        """Return a pipeline that reads the source through its proxies. `each` is laid over each target's settings."""

    @abstractmethod
    def _workload(self, seed): ...

    def _own(self, resource):
        return self._resources.enter_context(closing(resource))

    def _start_servers(self):
        reached = {**self.sources, "redis": self.redis, **self.targets}
        servers = [*self.brokers, *reached.values()]
        self.proxies = {name: self._own(Proxy(server.port)) for name, server in reached.items()}
        if len(self.brokers) == 1:
            proxy = self.proxies["kafka"] = self._own(Proxy(self.brokers[0].port))
            advertise(self.brokers[0], proxy.port)
        for server in servers:
            self._resources.callback(shutil.rmtree, server.data, ignore_errors=True)
            self._resources.callback(server.kill)
        for started in start_together(servers):
            started.result()

    def _through(self, name, url):
        return url.replace(f":{self.proxies[name].to}", f":{self.proxies[name].port}")

    def _deploy(self, folder):
        places = {"*": 1, "accounts": int(self.shape.two_phase), "savings": 0, "journal": 0}
        pins = {"channels": 2, "rules": {f"{SCHEMA}.{table}": {"channel": place} for table, place in places.items()}}
        addresses = ",".join(broker.address for broker in self.brokers)
        deployment = self.deployment = self._deployment(
            folder,
            {"commit": "two-phase" if self.shape.two_phase else "by-channel"},
            kafka=self._through("kafka", addresses) if "kafka" in self.proxies else addresses,
            redis=self._through("redis", self.redis.url),
            topics={"partitions": 2},
            scrub={"every": "3s", "share": 0.2},
            **(pins if self.shape.pinned else {}),
        )
        for name, target in deployment.settings["targets"].items():
            target["url"] = self._through(name, target["url"])
        deployment.services = [f"{service}#{number}" for number in (1, 2) for service in SERVICES] + ["scrub"]
        deployment.save()
        self.kafka, self.status_store = Kafka(deployment.pipeline), StatusStore(deployment.pipeline)
        self._resources.callback(deployment.kill)
        deployment.start()
        self.catch_up(300)
        self.news()

    def close(self):
        self._resources.close()

    def processes(self, service):
        return [name for name in self.deployment.services if name.startswith(service)]

    def active(self, service):
        """The name of a process that is at work."""

        def find():
            report = self.status_store.report(writer_service(service) if service in self.targets else service)
            children = self.deployment.children
            return report and next((name for name in self.processes(service) if children[name].pid == report.pid), None)

        return eventually(find)

    def proxy(self, name):
        if name == "source":
            [name] = (each for each, server in self.sources.items() if server is self.primary)
        return self.proxies[name]

    def catch_up(self, seconds=None):
        self.deployment.catch_up(seconds)

    def redis_client(self):
        return Redis.from_url(self.redis.url)

    def remember_redis(self):
        with self.redis_client() as redis:
            dumps = {key: redis.dump(key) for key in redis.scan_iter(count=1000)}
        self.old_redis = [*self.old_redis[-30:], {key: dump for key, dump in dumps.items() if dump}]

    @contextmanager
    def much_ddl(self):
        usual, self.load.ddl_share = self.load.ddl_share, 0.4
        yield
        self.load.ddl_share = usual

    def await_load(self, transactions=3):
        wanted = self.load.transactions + transactions
        eventually(lambda: self.load.check() or self.load.transactions >= wanted, pause=0.02)

    def excuse(self, excused):
        for watcher in self.watchers.values():
            watcher.excused = excused

    def news(self):
        """What the services have logged since the last call."""
        with (self.deployment.folder / "log").open(errors="replace") as log:
            log.seek(self._log_read)
            text, self._log_read = log.read(), log.tell()
        return text

    def problems(self, *, after_loss=False, after_copy=False):
        """Whatever is wrong, once the targets have caught up with a source that is at rest."""
        with self.load.paused():
            outcome = self.deployment.wait(120)
            news = self.news()
            found = [*outcome.behind, *outcome.held, *self._differences(state_lost="begins again" in news)]
        for name, watcher in self.watchers.items():
            found += [f"{name} showed a torn transaction: {sums}" for sums in watcher.torn[:1]]
        found += [f"{name} has ended" for name, child in self.deployment.children.items() if not child.alive]
        if not after_loss and (alarm := _ALARM.search(news)):
            found.append(f"a false alarm: {news[alarm.start() :].splitlines()[0]}")
        if "Traceback" in news:
            found.append("a service logged a traceback")
        unasked = [line for line in news.splitlines() if self._is_unasked(line, after_copy)]
        if not after_loss and unasked:  # a new copy would hide a lost row
            found.append(f"a table was copied again, though nothing was lost: {unasked[0]}")
        if after_loss and _COPIED.search(news) and not _LOSS.search(news):
            found.append("a loss was healed without a warning")
        return found

    def _is_unasked(self, line, after_copy):
        """Whether the line announces a copy that has no good reason."""
        return _COPIED.search(line) and not (after_copy and _ASKED in line)

    def await_mending(self):
        """Wait until the scrub has made the notes equal and live, and return how long that took."""
        began, select = time.monotonic(), f"SELECT id, note FROM {SCHEMA}.notes ORDER BY id"

        def read(server):
            with closing(server.connect()) as connection:
                (cursor := connection.cursor()).execute(select)
                return list(cursor.fetchall())

        def mended():
            equal = all(read(server) == read(self.primary) for server in self.targets.values())
            return equal and all(self.deployment.table(f"{SCHEMA}.notes", t).state == "live" for t in self.targets)

        eventually(mended, 120, pause=0.2)
        alarms = [line for line in self.news().splitlines() if _ALARM.search(line) or _COPIED.search(line)]
        assert alarms and all(f"{SCHEMA}.notes differs" in line and "by key" in line for line in alarms), alarms
        return time.monotonic() - began

    def _differences(self, *, state_lost):
        """A table that was dropped or renamed as Kafka lost the pipeline's state stays in the target."""
        source, found = self._source_database(), []
        with closing(source.connection):
            for name, server in self.targets.items():
                target = (MySQL if name == "mysql" else PostgreSQL)(server)
                with closing(target.connection):
                    found += [f"{name}: {line}" for line in differences(source, target, SCHEMA)]
        if state_lost:
            self._leftovers |= {line for line in found if re.search(r"passing\w+ is only in the target", line)}
        return [line for line in found if line not in self._leftovers]
