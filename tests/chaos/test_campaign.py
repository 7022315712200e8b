"""A short campaign of the quick kinds of fault. `make chaos` has them all."""

from contextlib import closing

import pytest

from chaos.campaign import Campaign
from chaos.mysql.rig import MySQLRig
from chaos.postgresql.rig import PostgreSQLRig
from chaos.rig import Shape

SEED = 1
QUICK = [
    "kill capture",
    "kill router",
    "kill mysql",
    "kill postgres",
    "kill redis server",
    "cut source",
    "cut kafka",
    "stall mysql",
    "restore redis",
    "switchover",
    "crash writer-before-commit",
    "unlogged write",
    "stray write to postgres",
]
FROM_POSTGRESQL = [
    "kill capture",
    "kill mysql",
    "kill postgres",
    "kill source server",
    "restart source",
    "end walsender",
    "freeze slot holder",
    "ddl in large transaction",
    "truncate in large transaction",
    "recopy",
    "recopy past unseen commit",
    "drop slot",
    "advance slot",
]


def test_a_short_campaign_passes_and_a_corrupted_row_fails_it(tmp_path):
    shape = Shape.of(SEED)
    chosen = [kind for kind in MySQLRig.kinds(shape) if kind.name in QUICK]
    with closing(MySQLRig(tmp_path, shape, SEED)) as rig:
        campaign = Campaign(rig, chosen, SEED, limit=90)  # the machine may be busy with other things
        assert campaign.run(len(QUICK), each_first=True) == [], rig.deployment.log[-20_000:]
        assert sorted(campaign.recoveries) == sorted(QUICK)
        assert campaign.finds_corruption()


@pytest.mark.slow
def test_a_short_campaign_from_postgresql_passes_from_the_first_copy_on(tmp_path):
    shape, early = Shape.of(SEED), 3
    chosen = [kind for kind in PostgreSQLRig.kinds(shape) if kind.name in FROM_POSTGRESQL]
    with closing(PostgreSQLRig(tmp_path, shape, SEED)) as rig:
        campaign = Campaign(rig, chosen, SEED, limit=90)
        assert campaign.run(early + len(chosen), each_first=True, early=early) == [], rig.deployment.log[-20_000:]
        assert sorted(campaign.recoveries) == sorted(FROM_POSTGRESQL)
        assert campaign.during_first_copy > 0
        assert campaign.finds_corruption()
