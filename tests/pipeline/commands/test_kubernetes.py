"""The manifests go to a real API server, and the pods that it has stored then run as local processes."""

import json
import re
import secrets
import subprocess
import threading
from base64 import b64encode
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from support.databases import MySQL
from support.deployment import PATIENCE
from support.pods import Namespace
from support.postgresql import Scratch
from support.waiting import eventually
from support.web import get, metrics
from tailrace.runtime.status_store import StatusStore
from tailrace_control.k8s.chart import CHART, helm
from tailrace_control.local.kubernetes import ApiServer, EtcdServer

PROBES = "startupProbe", "livenessProbe", "readinessProbe"


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    with EtcdServer(tmp_path_factory.mktemp("etcd")) as etcd:
        server = ApiServer(tmp_path_factory.mktemp("api"), etcd).start()
        yield server
        server.kill()


@pytest.fixture
def namespace(api_server, tmp_path):
    made = Namespace(api_server, f"n{secrets.token_hex(4)}", tmp_path)
    yield made
    for pod in made.pods:
        pod.process.kill()
        print(pod.container["args"], pod.log[-5000:])
    assert not any("Traceback" in pod.log for pod in made.pods)


@pytest.fixture
def items(source, schema):
    source.run("CREATE TABLE items (id INT PRIMARY KEY, n INT)", "INSERT INTO items VALUES (1, 1), (2, 2)")


class Cluster:
    """Does the controllers' part, for a pipeline whose file spells its passwords out."""

    def __init__(self, namespace, deployment, **keys):
        self.namespace, self.deployment, self.pods, self._templates = namespace, deployment, {}, {}
        redis = urlsplit(deployment.settings["redis"]).password
        keys |= {"SOURCE_URL_PASSWORD": "pass word", "REDIS_PASSWORD": redis}
        self._passwords = "pass word", "pass%20word", redis
        data = {key: b64encode(value.encode()).decode() for key, value in keys.items()}
        self._prefix = f"tailrace-{deployment.name}"
        self._secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self._prefix}, "data": data}

    def roll_out(self, *options):
        """Returns the Deployments whose pods were started, and the apply job's pod."""
        self.deployment.save()
        printed = self.deployment.command("k8s", *options)
        assert printed.returncode == 0, printed.stderr
        assert not any(password in printed.stdout + printed.stderr for password in self._passwords)
        started, job = [], None
        for (kind, name), found in self.namespace.apply(f"{printed.stdout}---\n{json.dumps(self._secret)}").items():
            name = name.removeprefix(f"{self._prefix}-")
            if kind in ("Deployment", "Job") and self._templates.get(name) != found["spec"]["template"]:
                self._templates[name] = found["spec"]["template"]
                if kind == "Job":
                    job = self.namespace.start(found)
                    continue
                old = self.pods.get(name, ())
                self.pods[name] = [self.namespace.start(found) for _ in range(found["spec"]["replicas"])]
                started.append(name)
                for pod in old:
                    stop(pod)
        for pod in (pod for name in started for pod in self.pods[name]):
            eventually(lambda pod=pod: all(map(pod.passes, PROBES)), PATIENCE, 0.3)
        return sorted(started), job


def stop(pod):
    pod.process.terminate()
    assert pod.process.wait(PATIENCE) == 0, pod.log


def is_active(pod):
    return any(value for (name, *_), value in metrics(pod.url).items() if name == "tailrace_service_active")


@pytest.mark.smoke
def test_the_pods_replicate(namespace, deploy, source, schema, items):
    deployment = deploy(f"{schema}.*", targets=["mysql"], scrub={})
    started, job = Cluster(namespace, deployment).roll_out("--set=capture.replicas=1,router.replicas=1")
    assert started == ["capture", "console", "router", "scrub", "writer-mysql"]
    assert job.process.wait(PATIENCE) == 0, job.log
    source.run("UPDATE items SET n = n + 1")
    deployment.assert_equal(schema)
    eventually(lambda: deployment.table(f"{schema}.items").verified_at, PATIENCE)


@pytest.mark.slow
def test_upgrades_and_handovers(namespace, deploy, source, postgres, schema, items):
    webhook = {"url": "https://127.0.0.1:1", "ca_file": "certs/ca.pem"}
    deployment = deploy(
        f"{schema}.*",
        targets=["mysql"],
        each={"deploy": {"replicas": 2}},
        console={"token": "t0ken"},
        alerts={"webhook": webhook, "stall": "1h"},
    )
    cluster = Cluster(namespace, deployment, CONSOLE_TOKEN="t0ken", **{"certs_ca.pem": "a certificate"})
    _, job = cluster.roll_out()
    assert job.process.wait(PATIENCE) == 0, job.log
    deployment.assert_equal(schema)
    (console,) = cluster.pods["console"]
    assert (console.cwd / "certs/ca.pem").read_text() == "a certificate"
    assert get(console.url, "/metrics")[0] == 401
    assert "tailrace_file_differs" in get(console.url, "/metrics", Authorization="Bearer t0ken")[1]

    deployment.settings["targets"]["postgres"], deployment.targets["postgres"] = {"url": postgres.url}, postgres
    started, job = cluster.roll_out()
    assert started == ["writer-postgres"]
    assert job.process.wait(PATIENCE) == 0, job.log
    deployment.assert_equal(schema)

    def write():
        with closing((session := MySQL(source.server)).connection):
            while not done.wait(0.01):
                session.run(f"UPDATE {schema}.items SET n = n + 1")

    done, load = threading.Event(), threading.Thread(target=write)
    load.start()
    try:
        for name in ("capture", "router", "writer-mysql"):
            pods = cluster.pods[name]
            pods.remove(active := next(filter(is_active, pods)))
            stop(active)
            eventually(lambda pods=pods: is_active(pods[0]))
        deployment.settings["targets"]["postgres"]["flush"] = "1s"
        assert cluster.roll_out()[0] == ["writer-postgres"]
    finally:
        done.set()
        load.join()
    deployment.assert_equal(schema)

    for pod in (pod for pods in cluster.pods.values() for pod in pods):
        stop(pod)
    assert list(StatusStore(deployment.pipeline).leases()) == []  # so no successor has to wait for one to run out
    assert all(json.loads(line) for line in cluster.pods["capture"][0].log.splitlines())


@pytest.mark.slow
def test_the_job_needs_no_target_and_a_first_one_no_source(namespace, deploy, schema, items):
    deployment = deploy(f"{schema}.*", targets=[], others={"own": {"url": "outside://here"}})
    cluster, source = Cluster(namespace, deployment), deployment.settings["source"]
    no_pods = "--set=capture.replicas=0,router.replicas=0,writer.replicas=0"

    def applied():
        job = cluster.roll_out(no_pods)[1]
        return job.process.wait(PATIENCE), job.log.splitlines()[-1].partition(",")[0]

    url, source["url"] = source["url"], source["url"].replace("cdc:", "nobody:")
    assert applied() == (0, "version 1 is in effect")
    deployment.settings["channels"] = 2
    assert applied()[0] == 1
    source["url"] = url
    assert applied() == (0, "version 2 is in effect")


@pytest.mark.slow
@pytest.mark.parametrize("channel", [0, "critical"])
def test_a_writer_that_waits_to_alter_is_alive_and_stops(namespace, deploy, source, mysql, schema, items, channel):
    deployment = deploy(f"{schema}.*", targets=["mysql"], rules={f"{schema}.items": {"channel": channel}})
    cluster = Cluster(namespace, deployment)
    cluster.roll_out("--set=capture.replicas=1,router.replicas=1")
    deployment.catch_up()
    (writer,) = cluster.pods["writer-mysql"]
    with closing((user := MySQL(mysql.server)).connection):
        user.run("BEGIN", f"SELECT * FROM {schema}.items")
        source.run("ALTER TABLE items ADD m INT", "UPDATE items SET m = 7")
        deployment.await_state(f"{schema}.items", "stale")
        assert all(map(writer.passes, PROBES))
        stop(writer)
        assert "writer:mysql" not in dict(StatusStore(deployment.pipeline).leases())
    deployment.start("mysql").assert_equal(schema)


@pytest.mark.slow
def test_helm_installs_the_file_as_it_is_written(namespace):
    example = CHART / "examples" / "strimzi"
    argv = [helm(), "upgrade", "--install", "shop", CHART, f"--values={example / 'values.yaml'}"]
    argv += [f"--kubeconfig={namespace.server.kubeconfig}", f"--namespace={namespace.name}"]
    argv += [f"--set-file=pipeline={example / 'shop.yaml'}"]
    for more, jobs in (([], 1), (["--no-hooks"], 0)):  # an upgrade's job is a hook, which nothing here would finish
        done = subprocess.run([*argv, *more], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert len(namespace.kubectl("get", "jobs", "--output=name").split()) == jobs
    stored = json.loads(namespace.kubectl("get", "configmap/tailrace-shop-pipeline", "--output=json"))
    assert stored["data"] == {"pipeline.yaml": (example / "shop.yaml").read_text()}


@pytest.mark.slow
def test_odd_names_and_every_deploy_setting_are_accepted(namespace, deploy):
    settings = {
        "image": "registry.example/own:1",
        "replicas": 0,
        "resources": {"requests": {"cpu": 1.5, "memory": "4Gi"}},
        "env": {"LEVEL": 3, "ON": True, "KEY": "${OWN_KEY}"},
        "volumes": {"/data": {"persistentVolumeClaim": {"claimName": "rows"}}},
        "node_selector": {"disk": "ssd"},
        "tolerations": [{"key": "big", "operator": "Exists"}],
        "service_account": "lake",
    }
    targets = {name: {"url": "own://?ssl-ca=/a/ca.pem"} for name in ("A_b", "a-b", "a_b", "007", "no", "1e3", "x" * 48)}
    deployment = deploy("a.*", targets=[], others=targets | {"own_": {"url": "own://", "deploy": settings}})
    deployment.settings |= {"name": "9_" + "Z" * 45 + "-", "console": {"token": "t0ken"}}
    deployment.file.write_text(json.dumps(deployment.settings))
    found = namespace.apply(deployment.command("k8s").stdout)
    pods = [item["spec"]["template"]["spec"] for (kind, _), item in found.items() if kind == "Deployment"]
    writers = [pod["containers"][0]["args"][2] for pod in pods if pod["containers"][0]["name"] == "writer"]
    assert sorted(writers) == sorted(deployment.settings["targets"])


@pytest.mark.slow
def test_the_pods_read_postgresql_and_the_console_shows_its_slot(namespace, deploy, postgres_source_server, postgres):
    source, deployment = Scratch(postgres_source_server), deploy("kept.*", targets=["postgres"], scrub={})
    source.run("CREATE SCHEMA kept", "CREATE TABLE kept.t (id int PRIMARY KEY)", "INSERT INTO kept.t VALUES (1)")
    deployment.settings["source"]["url"] = source.url.replace("postgres@", "postgres:pass%20word@")
    cluster = Cluster(namespace, deployment)
    _, job = cluster.roll_out("--set=capture.replicas=1,router.replicas=1")
    assert job.process.wait(PATIENCE) == 0, job.log
    source.run("UPDATE kept.t SET id = 2")
    deployment.catch_up()
    assert postgres.run("TABLE kept.t") == [(2,)]
    [console], [capture] = cluster.pods["console"], cluster.pods["capture"]
    stop(capture)
    source.run("CREATE TABLE filler AS SELECT repeat('x', 1000) FROM generate_series(1, 30000)")
    url = re.search(r"the console is at (http://[\d.:]+)", console.log)[1]
    eventually(lambda: metrics(url).get(("tailrace_wal_retained_bytes",), 0) > 30e6, PATIENCE, 1)
    source.drop_slots()
