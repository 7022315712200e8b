"""Makes up for a zombie's last write, in a target that cannot fence it.

A writer that is frozen inside a write finishes it when it wakes, perhaps after its successor has written newer rows.
It learns that it is a zombie at its next commit, and then asks for new copies of the tables that it was writing.
"""

import logging
from collections.abc import Iterable, Sequence

from tailrace.topics.client import Kafka
from tailrace.topics.requests import Request, Requester
from tailrace_writers.api.table_comment import Stamp

REASON = "a writer that had been replaced may have written to it"

log = logging.getLogger(__name__)


def ask_for_copies(kafka: Kafka, owner: str, stamps: Iterable[tuple[str, str]]) -> None:
    """`stamps` has, for each name that was written, the stamp that the zombie knew and the one that it has now.

    If a name has passed to another table meanwhile, or the pipeline has begun again, any table may have got the write.
    """
    pairs = [(then, Stamp.parse(now)) for text, now in stamps if (then := Stamp.parse(text))]
    known = all(now and (now.pipeline, now.table_id) == (then.pipeline, then.table_id) for then, now in pairs)
    table_ids: Sequence[int | None] = sorted({then.table_id for then, _ in pairs}) if known else [None]
    count = len(table_ids) if known else "all"
    log.warning("this writer was replaced during a write, so %s tables will be copied again", count)
    Requester(kafka).send(*(Request("recopy", owner.partition("/")[2], i, reason=REASON) for i in table_ids))
