import json
from pathlib import Path
from urllib.parse import quote

import pytest

from tailrace_control.conformance import Conformance

pytest_plugins = ["tailrace_control.conformance.servers"]


class TestFolder(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, tmp_path_factory):
        return {"url": f"folder://{tmp_path_factory.mktemp('rows')}", "options": {"indent": 1}}

    def read(self, target, name):
        folder = Path(target["url"].removeprefix("folder://"), quote(str(name), safe=""))
        return [json.loads(file.read_text()) for file in folder.glob("*.json")] if folder.exists() else None
