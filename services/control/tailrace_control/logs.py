"""Log lines, on standard error."""

import logging
import sys


class _ToCurrentStderr(logging.Handler):
    """A live view swaps `sys.stderr` for one that prints above it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def start_logging(service: str) -> None:
    layout = f"%(asctime)s {service.replace('%', '%%')}: %(message)s"
    logging.basicConfig(level=logging.INFO, format=layout, datefmt="%F %T", handlers=[_ToCurrentStderr()], force=True)
    # These repeat, at length, the faults that the services report with a remedy.
    for library in ("faust", "mode", "librdkafka", "mysql.connector"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
