import os
import subprocess
import sys

import pytest

RUN = "import threading; from tailrace.runtime.agents import run_agents; run_agents('a', [], threading.Event())"


@pytest.mark.parametrize("django", ["raise ImportError", "def setup(): raise SystemExit('Django was set up')"])
def test_the_users_django_settings_are_left_alone(tmp_path, django):
    (tmp_path / "django.py").write_text(django)
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "site.settings", "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", RUN], env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
