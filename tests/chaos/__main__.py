"""`make chaos`."""

import argparse
import logging
import re
import shutil
import signal
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from chaos.campaign import Campaign
from chaos.mysql.rig import MySQLRig
from chaos.postgresql.rig import PostgreSQL14Rig, PostgreSQLRig
from chaos.rig import Shape

RIGS = {"mysql": MySQLRig, "postgresql": PostgreSQLRig, "postgresql-14": PostgreSQL14Rig}


def main():
    parser = argparse.ArgumentParser("make chaos", description="Inject faults into a pipeline under load.")
    parser.add_argument("--source", choices=RIGS, default="mysql")
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults, the load and the pipeline's shape")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--only", default="", metavar="REGEX", help="the kinds of fault to draw from")
    parser.add_argument("--each", action="store_true", help="begin with one fault of each kind")
    parser.add_argument("--brokers", type=int, choices=[1, 3], help="in place of the seed's choice")
    parser.add_argument("--folder", type=Path, help="where the servers' data goes; logs stay there after a failure")
    options = parser.parse_args()
    shape = Shape.of(options.seed)
    shape = replace(shape, brokers=options.brokers or shape.brokers)
    kinds = RIGS[options.source].kinds(shape)
    if not (chosen := [kind for kind in kinds if re.search(options.only, kind.name)]) or options.faults < 1:
        parser.error("there is no such fault to inject")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("librdkafka").setLevel(logging.CRITICAL + 1)
    folder = Path(tempfile.mkdtemp(prefix=f"chaos-{options.seed}-", dir=options.folder))
    print(f"seed {options.seed}: from {options.source}, {shape}, in {folder}", flush=True)
    with closing(RIGS[options.source](folder, shape, options.seed)) as rig:
        campaign = Campaign(rig, chosen, options.seed)
        failures = campaign.run(options.faults, each_first=options.each)
        print(campaign.summary())
        if campaign.intact and campaign.finds_corruption():
            print("every row was right, and the checks found one that was then corrupted on purpose")
        elif campaign.intact:
            failures.append("the checks missed a corrupted row")
    print("\n".join(failures) or "passed")
    if not failures:
        shutil.rmtree(folder)
    return bool(failures)


sys.exit(main())
