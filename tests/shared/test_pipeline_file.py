import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from tailrace.config.json_schema import json_schema
from tailrace.config.pipeline_file import read_pipeline
from tailrace.errors import TailraceError
from tailrace.net.urls import Address

FILE = """\
name: shop
source:
  url: mysql://cdc:${SOURCE_PASSWORD}@db.internal:3306
  tables: ["shop.*", "!shop.tmp_*"]
targets:
  replica:
    url: mysql://app:${REPLICA_PASSWORD}@replica.internal
"""
VARIABLES = {"SOURCE_PASSWORD": "p@ss/w:o#r?d%41 é", "REPLICA_PASSWORD": "hunter2"}


@pytest.fixture
def read(tmp_path):
    def read(text, environ=VARIABLES, encoding="utf-8", **uses):
        (tmp_path / "pipeline.yaml").write_bytes(text.encode(encoding))
        return read_pipeline(tmp_path / "pipeline.yaml", environ=environ, **uses)

    return read


def test_a_variable_may_hold_any_character(read):
    address = Address.parse(read(FILE).source.url)
    assert (address.host, address.port, address.password) == ("db.internal", 3306, VARIABLES["SOURCE_PASSWORD"])
    assert "ss/w" not in f"{address} {address!r} {read(FILE)!r}"


def test_a_writer_needs_no_password_but_its_own(read):
    only = {"REPLICA_PASSWORD": "x"}
    assert read(FILE, only, source=False, targets=["replica"]).name == "shop"
    with pytest.raises(TailraceError, match="line 3: the variable SOURCE_PASSWORD is not set"):
        read(FILE, only)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(read, encoding):
    assert read(FILE.replace("\n", "\r\n"), encoding=encoding) == read(FILE)


def test_optional_settings(read):
    pipeline = read(FILE + "kafka: [a:1, b:2]\ntopics: {retention: 36h}\ncopy: {readers: 2}\n")
    assert pipeline.kafka == {"bootstrap.servers": "a:1,b:2"}
    assert (pipeline.topics.retention, pipeline.copying.readers, pipeline.channels) == (36 * 3600, 2, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILE + "chanels: 2\n", "line 8: unknown key chanels\n  fix: did you mean channels?"),
        (FILE + "    on_dorp: hold\n", "line 8: unknown key targets.replica.on_dorp\n  fix: did you mean on_drop?"),
        (FILE + "channels: 0\n", "line 8: channels: Input should be greater than or equal to 1"),
        (FILE + "name: other\n", "line 8: name is given twice"),
        (FILE + "topics: {retention: 7}\n", "line 8: topics.retention: a duration is a number and a unit"),
        (
            FILE.replace('"shop.*"', "shop"),
            'line 4: source.tables: a pattern is schema.table; for a whole schema write "shop.*"',
        ),
        (FILE.replace('"!shop.tmp_*"', "!shop.tmp "), "line 4: YAML reads a value that begins with ! as a tag"),
        (FILE.replace("  url: mysql://app", "\turl: mysql://app:hunter2"), "line 7: "),
        (FILE.replace("name: shop\n", ""), "name is missing"),
        ("", "this is not a pipeline"),
    ],
)
def test_errors_name_the_line(read, text, message):
    with pytest.raises(TailraceError) as raised:
        read(text)
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_password_cut_short_is_not_taken_for_a_host():
    with pytest.raises(TailraceError) as raised:
        Address.parse("mysql://app:hun/ter2@db")
    assert "ter2" not in str(raised.value)


def test_the_published_json_schema_is_current_and_agrees_with_the_reader(read):
    published = json.loads((Path(__file__).parents[2] / "schemas" / "pipeline.schema.json").read_text())
    assert published == json_schema(), "run: tailrace schema > schemas/pipeline.schema.json"
    is_valid = jsonschema.Draft202012Validator(published).is_valid
    good = [
        "kafka: a:1",
        "kafka: {bootstrap.servers: a:1, linger.ms: 1}",
        "topics: {retention: 36h}",
        "rules: {shop.t: {key: id, channel: spread, mask: {a: null}}}",
        "alerts: {webhook: 'https://example.com/x', lag: 5m}",
        "console: {listen: 8000}",
    ]
    for more in good:
        assert read(FILE + more) and is_valid(yaml.safe_load(FILE + more)), more
    for more in ("chanels: 2", "channels: 0", "topics: {retention: 7}", "    on_drop: never"):
        assert not is_valid(yaml.safe_load(FILE + more)), more


@pytest.mark.parametrize(
    "text",
    [
        FILE.replace(": ", ":\xa0"),
        FILE.replace(" ", "\xa0"),
        FILE.replace("\n", "\u202f\n"),
        f"```yaml\n{FILE}```\n",
        f"\ufeff\n~~~~\n{FILE}~~~~".replace("\n", "\r\n"),
    ],
)
def test_a_file_from_a_web_page_reads_like_a_typed_one(read, text):
    assert read(text) == read(FILE)


def test_a_no_break_space_inside_a_value_stays(read):
    rules = read(FILE + "rules:\xa0{shop.a\xa0b: {where:\xa0\"v = '\xa0'\", mask: {v:\xa0redact}}}").rules
    assert rules["shop.a\xa0b"].model_dump(exclude_unset=True) == {"where": "v = '\xa0'", "mask": {"v": "redact"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Here is the file:\n\n```yaml\n{FILE}```\nThen run it.\n", "line 3: this line is a Markdown fence"),
        (f"{FILE}```\n", "line 8: this line is a Markdown fence"),
        (f"```yaml\n{FILE}chanels: 2\n```\n", "line 9: unknown key chanels"),
    ],
)
def test_an_error_in_a_file_from_a_web_page_names_its_cause_and_line(read, text, message):
    with pytest.raises(TailraceError, match=message):
        read(text)
