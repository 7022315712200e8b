"""Users' text and our figures, as plain lines for a terminal."""

from datetime import UTC, datetime, timedelta

from tailrace_control.remedies import fill_in


def printable(text: str) -> str:
    """Escape the text, so that it stays on one line and cannot move the cursor or change the colours."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def paragraph(text: object) -> str:
    """Return an error or a log message as printable text, with its indented lines kept and its commands filled in."""
    return "\n  ".join(map(printable, fill_in(str(text)).split("\n  ")))


def say(*lines: object) -> None:
    for line in lines:
        print(printable(str(line)), flush=True)


def say_script(script: str) -> None:
    if script:
        say("", "The script, for the source's administrator:", "", *script.split("\n"))


def moment(microseconds: int) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)).isoformat()
