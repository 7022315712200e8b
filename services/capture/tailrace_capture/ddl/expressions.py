"""Generation expressions. They are never evaluated: only compared, and searched for the columns that they name."""

from collections.abc import Iterable, Mapping

from tailrace.table import backticked
from tailrace_capture.ddl.lexer import Token, tokenize
from tailrace_capture.ddl.statements import Session


def render(tokens: Iterable[Token]) -> str:
    """Text that has the same tokens under the default sql_mode."""
    pieces: list[str] = []
    previous = None
    for token in tokens:
        if previous and (previous.kind == "symbol") == (token.kind == "symbol") and _need_space(previous, token):
            pieces.append(" ")
        pieces.append(_spelled(token))
        previous = token
    return "".join(pieces)


def _need_space(first: Token, second: Token) -> bool:
    return first.kind != "symbol" or first.key + second.key in ("--", "/*", "*/")


def _spelled(token: Token) -> str:
    match token.kind:
        case "quoted":
            return backticked(token.text)
        case "string":
            return "'" + token.text.replace("\\", "\\\\").replace("'", "''") + "'"
        case "hex":
            return f"0x{token.text}" if token.text else "x''"
        case "bits":
            return f"b'{token.text}'"
    return token.text


def names(expression: str) -> set[str]:
    """In lower case. Keywords and functions are among them."""
    return {token.text.lower() for token in tokenize(expression, Session()) if token.is_name}


def renamed(expression: str, new_names: Mapping[str, str]) -> str:
    """`new_names` is keyed by old names in lower case."""
    tokens = list(tokenize(expression, Session()))
    for place, token in enumerate(tokens):
        is_call = place + 1 < len(tokens) and tokens[place + 1].key == "("
        if token.is_name and not is_call and token.text.lower() in new_names:
            tokens[place] = Token("quoted", new_names[token.text.lower()])
    return render(tokens)


def same(first: str, second: str) -> bool:
    """True only if they are certainly the same. The catalog adds quotes, introducers and outer parentheses."""
    return _essence(first) == _essence(second)


def _essence(expression: str) -> list[tuple[str, str]]:
    essence = [
        ("name", token.text.lower()) if token.is_name else (token.kind, token.text)
        for token in tokenize(expression, Session())
        if token.key not in ("_UTF8", "_UTF8MB3", "_UTF8MB4")
    ]
    opened, closes = [], {}
    for place, piece in enumerate(essence):
        if piece == ("symbol", "("):
            opened.append(place)
        elif piece == ("symbol", ")") and opened:
            closes[opened.pop()] = place
    outer = 0
    while closes.get(outer) == len(essence) - 1 - outer:
        outer += 1
    return essence[outer : len(essence) - outer]
