"""Random values of each of PostgreSQL's types, as text that the server accepts. Extremes are frequent."""

import json
import struct
from uuid import UUID

USER_TYPES = [
    "CREATE TYPE mood AS ENUM ('', 'a b', '仓', 'NULL')",
    "CREATE TYPE pair AS (n int, t text)",
    "CREATE DOMAIN price AS numeric(12, 3)",
]
_CHARACTERS = "aN \\\\\t\n\r\b\f\v\1\x7f'\",{}().é仓😀"


def _either(*makers):
    """Each is a constant or a function of the random generator."""

    def make(chance):
        maker = chance.choice(makers)
        return maker(chance) if callable(maker) else maker

    return make


def _filled(template, *makers):
    return lambda chance: template.format(*(maker(chance) for maker in makers))


def _between(low, high):
    return lambda chance: chance.randint(low, high)


def _integer(bits, *, signed=True):
    low = -(1 << bits - 1) * signed

    def any_size(chance):
        return chance.randint(low, low + (1 << bits) - 1) >> chance.randrange(bits)

    return _either(low, low + (1 << bits) - 1, 0, any_size, any_size, any_size)


def _string(alphabet, least, most):
    return lambda chance: "".join(chance.choices(alphabet, k=chance.randint(least, most)))


def _decimal(whole, scale):
    drawn = _filled("{}0{}.{}", _either("", "-"), _string("0123456789", 0, whole), _string("0123456789", 0, scale))
    return _either(drawn, drawn, drawn, f"-0{'9' * whole}.{'9' * scale}", "0")


def _float(code):
    def any_bits(chance):
        return repr(struct.unpack(code, chance.randbytes(struct.calcsize(code)))[0])

    smallest = repr(struct.unpack(f">{code}", (1).to_bytes(struct.calcsize(code)))[0])
    return _either(*[any_bits] * 6, "NaN", "Infinity", "-Infinity", "-0", "0.1", smallest)


def _moment(suffix, *extremes):
    year = _either(_between(1, 9999), _between(1900, 2100), _between(9999, 200_000))
    common = _filled("{:04}-{:02}-{:02}{}", year, _between(1, 12), _between(1, 28), suffix)
    ancient = _filled("{:04}-12-31{} BC", _between(1, 4000), suffix)
    return _either(*[common] * 8, ancient, "infinity", "-infinity", "0001-01-01", "2000-02-29", "epoch", *extremes)


def _quoted(maker):
    return lambda chance: '"' + str(maker(chance)).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _array(maker):
    element = _either("NULL", _quoted(maker), _quoted(maker))
    shapes = ["{{{}}}", "{{{},{}}}", "[-1:0]={{{},{}}}", "{{{{{}}},{{{}}}}}"]
    return _either("{}", *(_filled(shape, element, element) for shape in shapes))


def _range(maker):
    return _either("empty", "(,)", _filled("[{},)", _quoted(maker)), _filled("(,{})", _quoted(maker)))


def _document(chance):
    return json.dumps({_TEXT(chance): [_TEXT(chance), chance.random(), None, {}]}, indent=chance.choice([None, "\t"]))


_TEXT = _either(*[_string(_CHARACTERS, 0, 12)] * 4, "", "\\N", "\\.")
_SMALL = _between(-99, 99)
_DIGITS = _string("0123456789", 1, 6)
_CLOCK = _filled("{:02}:{:02}:{:02}.{}", _between(0, 23), _between(0, 59), _between(0, 59), _DIGITS)
_ZONED = _filled("{}{}", _CLOCK, _either("+00", "-08", "+05:45", "+15:59"))
_DATE = _moment(_either(""), "9999-12-31", "5874897-12-31")
_TIMESTAMP = _moment(_filled(" {}", _CLOCK), "9999-12-31 23:59:59.999999", "1969-12-31 23:59:59.999999")
_TIMESTAMPTZ = _moment(_filled(" {}", _ZONED), "9999-12-31 23:59:59.999999", "0001-01-01 00:00:00+01")
_POINT = _filled("({},{})", _decimal(5, 9), _decimal(5, 9))
_HEX = _string("0123456789abcdef", 4, 4)
_RANGES = {
    "int4": _SMALL,
    "int8": _SMALL,
    "num": _decimal(9, 9),
    "date": _moment(_either("")),
    "ts": _TIMESTAMP,
    "tstz": _TIMESTAMPTZ,
}

LITERALS = {
    "smallint": _integer(16),
    "integer": _integer(32),
    "bigint": _integer(64),
    "boolean": _either("t", "f"),
    "real": _float("f"),
    "double precision": _float("d"),
    "numeric": _either(_decimal(150, 150), _decimal(3, 9), "NaN", "Infinity", "-Infinity", "1e-200"),
    "numeric(1,0)": _either(_decimal(1, 0), "NaN"),
    "numeric(18,4)": _either(_decimal(14, 4), _decimal(14, 4), "NaN"),
    "numeric(30,30)": _decimal(0, 30),
    "numeric(65,0)": _decimal(65, 0),
    "numeric(65,30)": _decimal(35, 30),
    "numeric(90,40)": _decimal(50, 40),
    "money": _either(_decimal(16, 2), "-92233720368547758.08", "92233720368547758.07"),
    **dict.fromkeys(["text", "character varying", "character varying(12)", "character(12)", "bpchar", "name"], _TEXT),
    '"char"': _string("a\\\t", 0, 1),
    "bytea": lambda chance: "\\x" + chance.randbytes(chance.choice([0, 1, 20, 5000])).hex(),
    "uuid": lambda chance: UUID(int=chance.getrandbits(128)),
    "date": _DATE,
    **dict.fromkeys(["time", "time(0)", "time(3)"], _either(_CLOCK, _CLOCK, _CLOCK, "00:00", "24:00")),
    "timetz": _ZONED,
    **dict.fromkeys(["timestamp", "timestamp(0)", "timestamp(4)"], _TIMESTAMP),
    **dict.fromkeys(["timestamptz", "timestamptz(2)"], _TIMESTAMPTZ),
    "interval": _filled("{} months {} days {}", _SMALL, _SMALL, _CLOCK),
    **dict.fromkeys(["json", "jsonb"], _either(_document, _document, "null", "1.0", '""')),
    "jsonpath": _filled("$.a[{}]", _SMALL),
    "xml": _filled("<a>{}</a>", _string("a \t\n\\仓", 0, 9)),
    "bit(9)": _string("01", 9, 9),
    "varbit": _string("01", 0, 70),
    "inet": _either(_filled("10.0.0.{}/8", _between(0, 255)), _filled("{}::{}", _HEX, _HEX)),
    "cidr": _filled("{}::/16", _HEX),
    "macaddr": _filled("{}.{}.{}", _HEX, _HEX, _HEX),
    "macaddr8": _filled("{}.{}.{}.{}", _HEX, _HEX, _HEX, _HEX),
    "point": _POINT,
    "line": _filled("{{1,{},{}}}", _SMALL, _SMALL),
    **dict.fromkeys(["lseg", "box", "path", "polygon"], _filled("({},{})", _POINT, _POINT)),
    "circle": _filled("<{},{}>", _POINT, _between(0, 9)),
    "tsvector": _filled("{}:1A {}", _HEX, _HEX),
    "tsquery": _filled("{} & !{}", _HEX, _HEX),
    **dict.fromkeys(["oid", "xid", "cid", "xid8"], _integer(32, signed=False)),
    "tid": _filled("({},{})", _between(0, 99), _between(0, 99)),
    "pg_lsn": _filled("{}/{}", _HEX, _HEX),
    **dict.fromkeys(["pg_snapshot", "txid_snapshot"], _filled("1:{}:", _between(1, 99))),
    **dict.fromkeys(["int2vector", "oidvector"], _filled("{} {}", _between(0, 99), _between(0, 99))),
    "refcursor": _TEXT,
    "aclitem": _either("postgres=r/postgres", "=w/postgres"),
    "regclass": _either("pg_class", "information_schema.tables"),
    "regtype": _either("integer", "text[]"),
    **{f"{name}range": _range(maker) for name, maker in _RANGES.items()},
    **{f"{name}multirange": _filled("{{{}}}", _range(maker)) for name, maker in _RANGES.items()},
    "integer[]": _array(_integer(32)),
    "double precision[]": _array(_float("d")),
    "text[]": _array(_TEXT),
    "timestamptz[]": _array(_TIMESTAMPTZ),
    "public.mood": _either("", "a b", "仓", "NULL"),
    "public.pair": _either("(,)", _filled("({},{})", _SMALL, _quoted(_TEXT))),
    "public.price": _decimal(9, 3),
}
