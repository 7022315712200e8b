"""The servers and processes of one history."""

from functools import partial

from simulation.kafka import Broker, MemoryKafka
from simulation.postgresql_database import PostgreSQLDatabase
from simulation.promises import Promises
from simulation.redis import MemoryStatusStore, Redis
from simulation.scheduler import Process
from simulation.source_database import SourceDatabase
from simulation.target_database import TargetDatabase
from tailrace.config.pipeline import Pipeline
from tailrace.runtime.reports import writer_service
from tailrace.runtime.service import Service
from tailrace_capture.service import Capture
from tailrace_router.service import Router
from tailrace_writers.drivers import shares_channels
from tailrace_writers.service import WriterService

TARGET = "replica"
# Its stamps are in Kafka. Without this setting, it would hold the tables whose stamps a broker has lost.
PLAIN = {"url": "plain-memory://target", "on_existing": "replace"}
WORK = {"capture": Capture, "router": Router, "writer": lambda service: WriterService(service, TARGET)}

current = None  # the plug-ins find their databases here


class World:
    def __init__(self, scheduler, tell, *, postgresql):
        global current
        current, self.scheduler, self.tell, random = self, scheduler, tell, scheduler.random
        self.postgresql, self.transactional = postgresql, random.random() < 0.75
        self.settings = {
            "name": "shop",
            "source": {"url": "postgresql-memory://source" if postgresql else "memory://source", "tables": ["shop.*"]},
            "targets": {TARGET: {"url": "memory://target"} if self.transactional else PLAIN},
            "kafka": "memory:9092",
            "channels": random.choice([1, 2, 2, 3]),
            **({"transactions": "by-channel"} if random.random() < 0.3 else {}),
            "copy": {"readers": random.choice([1, 2]), "chunk_rows": random.choice([3, 8])},
            "topics": {"partitions": 2, "bundle_copies": random.random() < 0.3},
        }
        self.file = Pipeline.model_validate(self.settings)
        self.promises = Promises(self)
        self.source = (PostgreSQLDatabase if postgresql else SourceDatabase)(scheduler)
        self.target = TargetDatabase(scheduler, self.promises.check_commit)
        self.broker, self.redis = Broker(scheduler, self.promises.note_marks), Redis(scheduler)
        self.kafka, self.status_store = MemoryKafka(self.broker, self.file), MemoryStatusStore(self.redis, self.file)
        self.processes = []

    def start(self, name):
        self.processes.append(process := Process(name))
        self.scheduler.start(partial(self._serve, name), name, process)
        return process

    def _serve(self, name):
        shared = name == "writer" and shares_channels(self.file.targets[TARGET])
        service = Service(
            lambda: self.file,
            writer_service(TARGET) if name == "writer" else name,
            shared=shared,
            fenced=shared or name != "writer",
            kafka=partial(MemoryKafka, self.broker),
            status_store=partial(MemoryStatusStore, self.redis),
        )
        service.serve(WORK[name])

    def kill(self, process):
        process.dead = True
        self.processes.remove(process)
        self.redis.end_leases(process)
        self.target.unlocked.wake()
