"""What the suite puts into the source."""

# Each type, and two values that every target must hold.
TYPES = {
    "TINYINT": ("-128", "127"),
    "SMALLINT UNSIGNED": ("0", "65535"),
    "MEDIUMINT": ("-8388608", "8388607"),
    "INT UNSIGNED": ("0", "4294967295"),
    "BIGINT": ("-9223372036854775808", "9223372036854775807"),
    "BIGINT UNSIGNED": ("0", "18446744073709551615"),
    "DECIMAL(10,2)": ("-0.01", "99999999.99"),
    "DECIMAL(38,6)": ("0", "-12345678901234567890123456789012.123456"),
    "DECIMAL(65,30)": ("1e-30", "12345678901234567890123456789012345.123456789012345678901234567891"),
    "FLOAT": ("1.1", "-3.4e38"),
    "DOUBLE": ("0.1", "1.7976931348623157e308"),
    "BIT(1)": ("0", "1"),
    "BIT(64)": ("258", "18446744073709551615"),
    "YEAR": ("1901", "2155"),
    "DATE": ("'1900-01-01'", "'9999-12-31'"),
    "DATETIME": ("'1969-12-31 23:59:59'", "'2026-03-29 02:30:00'"),
    "DATETIME(6)": ("'1900-01-01 00:00:00.000001'", "'2200-12-31 23:59:59.999999'"),
    "TIMESTAMP(6) NULL": ("'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999999'"),
    "TIME(6)": ("'-838:59:59'", "'12:00:00.000001'"),
    "CHAR(4)": ("'a'", "'😀😀😀😀'"),
    "VARCHAR(40)": (r"'it''s \"a\" \\N, %s :x\t\n '", "'NULL'"),
    "VARCHAR(9) CHARSET latin1": ("'é€'", "'1'"),
    "TEXT": ("'待'", "REPEAT('é', 30000)"),
    "ENUM('a', 'b c')": ("'a'", "'b c'"),
    "SET('x', 'y')": ("'y'", "'x,y'"),
    "JSON": ("""'{"a": [1, null, "é"]}'""", "'7'"),
    "BINARY(3)": ("x'000000'", "x'ff00fe'"),
    "BLOB": ("x'00'", "REPEAT(x'ff5c', 9000)"),
    "POINT": ("POINT(0, 0)", "POINT(1.5, -2)"),
}

# Values that a target may refuse, but not change.
AWKWARD = [
    ("DATE", "'0000-00-00'"),
    ("DATETIME", "'2020-02-00 01:02:03'"),
    ("DATE", "'0001-01-01'"),
    ("DATETIME(6)", "'1582-10-10 00:00:00.5'"),
    ("VARCHAR(9)", "'a\\0b'"),
    ("VARCHAR(9)", "''"),
    ("LONGTEXT", "REPEAT('long ', 300000)"),
    ("DOUBLE", "5e-324"),
]

# Keys that a target may refuse in `check`, each with three values.
ODD_KEYS = {
    "none": ("INT", "1", "1", "2"),
    "decimal": ("DECIMAL(9,2) PRIMARY KEY", "1.5", "1.05", "-1.5"),
    "bytes": ("VARBINARY(9) PRIMARY KEY", "x'ff'", "x'fe'", "x'01ff'"),
    "moment": ("DATETIME(6) PRIMARY KEY", "'2020-01-01 0:0:0.1'", "'2020-01-01 0:0:0.100001'", "'1999-01-01'"),
    "long": ("VARCHAR(700) PRIMARY KEY", "REPEAT('é', 700)", "CONCAT(REPEAT('é', 699), 'x')", "'y'"),
}

# Each is followed by changes to rows, and by a comparison.
ALTERS = [
    "ADD added VARCHAR(9), ADD filled DECIMAL(5,2) NOT NULL DEFAULT 1.5 AFTER id",
    "MODIFY n BIGINT, MODIFY a VARCHAR(200), ADD INDEX (a), DROP added",
    "CHANGE a b VARCHAR(200), CHANGE b a VARCHAR(20)",
    "ADD added INT",
    "MODIFY n DECIMAL(20,3), DROP PRIMARY KEY, ADD PRIMARY KEY (a, id)",
]
