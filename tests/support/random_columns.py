"""Random column definitions, and random values for columns that exist."""

import json
import re
from dataclasses import dataclass
from random import Random

# Within a family, a later type mostly holds an earlier one's values.
FAMILIES = {
    "integer": ["TINYINT", "SMALLINT UNSIGNED", "MEDIUMINT", "INT", "INT UNSIGNED", "BIGINT", "BIGINT UNSIGNED"],
    "decimal": ["DECIMAL(5,1)", "DECIMAL(9,3)", "NUMERIC(24,3)", "DECIMAL(40,12)"],
    "float": ["FLOAT", "DOUBLE"],
    "text": ["CHAR(4)", "VARCHAR(8)", "CHAR(20)", "VARCHAR(40)", "VARCHAR(300)", "TEXT", "MEDIUMTEXT"],
    "bytes": ["BINARY(4)", "VARBINARY(8)", "VARBINARY(300)", "BLOB", "LONGBLOB"],
    "bit": ["BIT(1)", "BIT(10)", "BIT(64)"],
    "date": ["DATE", "DATETIME", "DATETIME(3)", "DATETIME(6)"],
    "timestamp": ["TIMESTAMP", "TIMESTAMP(2)", "TIMESTAMP(6)"],
    "time": ["TIME", "TIME(4)"],
    "year": ["YEAR"],
    "enum": ["ENUM('a','b')", "ENUM('a','b','c')", "ENUM('c','two words','b','a')", "ENUM('A','b','c','two words')"],
    "set": ["SET('a','b')", "SET('a','b','c')", "SET('a','x','b','c')", "SET('c','x','b','a')"],
    "json": ["JSON"],
}
CHARSETS = ["latin1", "utf8", "utf8mb4", "utf8mb4 COLLATE utf8mb4_bin", "utf8mb4 COLLATE utf8mb4_unicode_ci", "gbk"]
ZERO_FAMILIES = ("date", "timestamp")  # their implicit default is a zero date

_FAMILY_BY_WORD = {  # the first that is part of a type's name decides
    "int": "integer",
    "double": "float",
    "numeric": "decimal",
    "char": "text",
    "binary": "bytes",
    "blob": "bytes",
    **{family: family for family in FAMILIES},
}
_ALPHABETS = ["abcxyzABC019", "abcxyzABC019", "ab '\\\"%_\t\n", "aé€ü", "a中文😀"]


@dataclass(frozen=True)
class LiveColumn:
    """As SHOW FULL COLUMNS has it."""

    name: str
    type: str
    collation: str
    nullable: bool
    generated: bool

    @property
    def family(self) -> str:
        if self.type == "longtext":  # only MariaDB's JSON is ever made so
            return "json"
        word = re.split(r"\W", self.type)[0]
        return next(family for part, family in _FAMILY_BY_WORD.items() if part in word)

    @property
    def restated(self) -> str:
        collation = f" COLLATE {self.collation}" if self.collation else ""
        return f"{self.type}{collation} {'NULL' if self.nullable else 'NOT NULL'}"


def quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


class RandomColumns:
    def __init__(self, random: Random, portable: bool) -> None:
        self._random, self._portable = random, portable

    def definition(self, family: str = "", nullable: bool | None = None) -> str:
        random = self._random
        family = family or random.choice([*FAMILIES, "integer", "text", "text"])
        type_ = random.choice(FAMILIES[family])
        nullable = random.random() < 0.6 if nullable is None else nullable
        charset = f" CHARACTER SET {random.choice(CHARSETS)}" if family == "text" and random.random() < 0.3 else ""
        definition = f"{type_}{charset} {'NULL' if nullable else 'NOT NULL'}"
        needs_default = self._portable and family in ZERO_FAMILIES and not nullable
        if re.search("TEXT|BLOB|JSON", type_) or not (needs_default or random.random() < 0.5):
            return definition
        if type_.startswith(("DATETIME", "TIMESTAMP")) and random.random() < 0.4:
            now = "CURRENT_TIMESTAMP" + type_.lstrip("DATEIMSP")
            return f"{definition} DEFAULT {now}" + random.choice(["", f" ON UPDATE {now}"])
        return f"{definition} DEFAULT {self.constant(LiveColumn('', type_.lower(), '', False, False))}"

    def constant(self, column: LiveColumn) -> str:
        """A value that mostly fits, since a default that does not is refused."""
        random = self._random
        match column.family:
            case "integer" | "decimal" | "float":
                return random.choice(["0", "7", "'42'", "-3", "2.5", "1.2345678", "1e1", "TRUE"])
            case "text":
                return random.choice(["''", "'x'", "'it''s'", "'a '", "'é'", "12", "'\\\\'"])
            case "bit":
                return random.choice(["0", "b'1'", "1"])
        return self.value(column, null=False)

    def value(self, column: LiveColumn, null: bool = True) -> str:
        random = self._random
        if null and column.nullable and random.random() < 0.12:
            return "NULL"
        labels = re.findall(r"'([^']*)'", column.type)
        match column.family:
            case "integer":  # mostly small, so that keys collide and children find parents
                return str(random.randint(1, 400) if random.random() < 0.85 else random.randint(-(2**33), 2**33))
            case "decimal":
                return f"{random.uniform(-999, 999):.4f}"
            case "float":
                return f"{random.uniform(-1, 1) * 10 ** random.randint(-3, 9):.9e}"
            case "text":
                alphabet = random.choice(_ALPHABETS) + ("" if self._portable or random.random() < 0.9 else "\0")
                return quote("".join(random.choices(alphabet, k=random.randint(0, 12))))
            case "bytes":
                return f"x'{random.randbytes(random.randint(0, 4)).hex()}'"
            case "bit":
                return str(random.getrandbits(int(re.findall(r"\d+", column.type)[0])))
            case "date" | "timestamp":
                return self._moment()
            case "time":
                return f"'{random.randint(-99, 99)}:{random.randint(0, 59):02}:07.{random.randint(0, 999999):06}'"
            case "year":
                return str(random.randint(1901, 2155))
            case "enum":
                return quote(random.choice(labels))
            case "set":
                return quote(",".join(random.sample(labels, random.randint(0, len(labels)))))
        document = {
            "n": random.randint(0, 99),
            "s": random.choice(["x", "中", "a longer string"]),
            "l": [1, None, True],
        }
        return quote(json.dumps(document, ensure_ascii=False))

    def _moment(self) -> str:
        random = self._random
        if not self._portable and random.random() < 0.03:
            return "'0000-00-00'"
        day = f"{random.randint(1975, 2035)}-{random.randint(1, 12):02}-{random.randint(1, 28):02}"
        return f"'{day} {random.randint(0, 23):02}:{random.randint(0, 59):02}:59.{random.randint(0, 999999):06}'"
