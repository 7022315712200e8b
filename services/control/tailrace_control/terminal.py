"""Users' text and our figures, as plain lines for a terminal."""

from datetime import UTC, datetime, timedelta


def printable(text: str) -> str:
    """It stays one line, and nothing in it can move the cursor or change the colours."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def paragraph(text: object) -> str:
    """Printable, but for its indented lines, such as an error's remedy."""
    return "\n  ".join(map(printable, str(text).split("\n  ")))


def say(*lines: object) -> None:
    for line in lines:
        print(printable(str(line)), flush=True)


def moment(microseconds: int) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)).isoformat()


def duration(seconds: int) -> str:
    """As the pipeline file spells it."""
    unit, size = next(each for each in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)) if seconds % each[1] == 0)
    return f"{seconds // size}{unit}"


def size(count: float) -> str:
    unit, scale = next((each for each in (("TB", 1e12), ("GB", 1e9)) if count >= each[1]), ("MB", 1e6))
    return f"{count / scale:,.1f} {unit}"
