"""The alert rules and the dashboard's queries, on a real Prometheus that scrapes a console."""

import json
import re
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import pytest

from support.waiting import eventually
from support.web import get_json
from tailrace.config.plan import Plan
from tailrace.runtime.metrics import expose
from tailrace.runtime.reports import SCRUB, RetainedLog, Retention, ScrubReport, TableReport, Trouble
from tailrace.runtime.service import Service
from tailrace_control.local.prometheus import PrometheusServer

DEPLOY = Path(__file__).parents[2] / "deploy"

pytestmark = pytest.mark.slow


def rules_for(pipeline):
    """The rules as the chart fills them in, but without their waits."""
    text = (DEPLOY / "k8s/alert-rules.yaml").read_text()
    text = text.replace("PIPELINE", pipeline).replace("LAG_SECONDS", "600").replace("LEFT_SECONDS", "21600")
    return re.sub(r"for: \d+m", "for: 0s", text.replace("WAL_BYTES", "10e9"))


def break_everything(scene):
    scene.status_store.post_plan(Plan.of(scene.pipeline()))
    scene.settings["channels"] = 7
    scene.hold("replica", 1, "refused")
    scene.doubt("replica", 2, "drift")
    scene.written["replica"][3] = TableReport(scene.tables[3].name, "incomplete", letters=1)
    scene.prove("replica", 4, time.time() - 60)
    scene.repair("replica", 4, 1)
    scene.behind = {"writer:warehouse": 900}
    scene.fields = {
        "capture": {"retention": Retention(3600, 3600, wal=RetainedLog(11 * 10**9, 10**11))},
        "writer:warehouse": {"trouble": Trouble("connection refused")},
        SCRUB: {"trouble": Trouble("connection refused"), "scrub": ScrubReport(overdue=1)},
    }
    scene.post()


def test_every_rule_fires_and_ends_and_every_panel_has_data(scene, console, tmp_path):
    name, rules = scene.settings["name"], tmp_path / "rules.yaml"
    rules.write_text(rules_for(name))
    scene.written["warehouse"].clear()
    scene.post()
    with closing(expose(Service(scene.pipeline, "router"), "127.0.0.1:0")) as router:
        addresses = [url.removeprefix("http://") for url in (console.url, router.url)]
        with PrometheusServer(tmp_path / "prometheus", addresses, rules) as prometheus:

            def query(expression):
                return get_json(prometheus.url, f"/api/v1/query?{urlencode({'query': expression})}")["data"]["result"]

            def firing():
                alerts = get_json(prometheus.url, "/api/v1/alerts")["data"]["alerts"]
                assert not any(re.search("error expanding|no value", str(alert["annotations"])) for alert in alerts)
                return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"}

            eventually(lambda: query("tailrace_status_known == 1") and not firing(), pause=0.5)

            break_everything(scene)
            expected = set(re.findall(r"alert: (\w+)", rules.read_text())) - {"TailraceStatusUnknown"}
            eventually(lambda: firing() == expected, pause=0.5)
            panels = json.loads((DEPLOY / "grafana/tailrace.json").read_text())["panels"]
            queries = [target["expr"].replace("$pipeline", name) for panel in panels for target in panel["targets"]]
            eventually(lambda: all(map(query, queries)), pause=0.5)

            del scene.settings["channels"]
            scene.written["replica"].clear()
            scene.behind, scene.fields = {}, {}
            scene.post()
            eventually(lambda: firing() == {"TailraceRepaired"}, pause=0.5)

            console.close()
            eventually(lambda: firing() == {"TailraceStatusUnknown"}, pause=0.5)
