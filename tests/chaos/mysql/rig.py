"""A rig whose source is MySQL, with GTIDs and a replica."""

from contextlib import closing

from chaos.faults import shared_kinds
from chaos.mysql.faults import own_kinds
from chaos.mysql.workload import TABLES, MySQLWorkload
from chaos.rig import Rig
from chaos.workload import SCHEMA
from support.databases import MySQL
from support.deployment import Deployment
from support.load import numbers
from support.replicas import Pair, run


class MySQLRig(Rig):
    def __init__(self, folder, shape, seed):
        self.pair = Pair(folder)
        super().__init__(folder, shape, seed, dict(zip(["source1", "source2"], self.pair.servers, strict=True)))

    @staticmethod
    def kinds(shape):
        return [*shared_kinds(shape), *own_kinds()]

    @property
    def primary(self):
        return self.pair.primary

    def commit_large_transaction(self):
        large = f"INSERT INTO {SCHEMA}.bulk SELECT i, REPEAT('x', 100000) FROM {numbers(100)}"
        run(self.primary, large, f"TRUNCATE {SCHEMA}.bulk")

    def _source_database(self):
        return MySQL(self.primary)

    def _fill_source(self):
        self.pair.follow()
        run(self.primary, *TABLES)

    def _deployment(self, folder, each, **settings):
        with closing((source := self._source_database()).connection):
            deployment = Deployment(folder, source, [f"{SCHEMA}.*"], self.targets, each, **settings)
        self.pair.await_replica()
        login = deployment.settings["source"]["url"].rpartition(":")[0]
        deployment.settings["source"]["url"] = [f"{login}:{self.proxies[name].port}" for name in self.sources]
        return deployment

    def _workload(self, seed):
        return MySQLWorkload(self.pair, seed)
