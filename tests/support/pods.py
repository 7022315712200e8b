"""Stands in for a kubelet: runs a pod's command, with its environment and files and no others, as a local process.

A folder is the pod's root, and a loopback address its network. Paths in its arguments are moved into that folder.
"""

import itertools
import json
import re
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

from support.web import get
from tailrace_control.local.process import Child
from tailrace_control.local.server import free_port

PROGRAMS = Path(sys.executable).parent

_numbers = itertools.count(1)


class Namespace:
    """It warns of pods that are not `restricted`, and any warning fails the test."""

    def __init__(self, server, name, folder):
        self.server, self.name, self.folder, self.pods = server, name, folder, []
        self.kubectl("create", "namespace", name)
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("warn", "enforce")]
        self.kubectl("label", "namespace", name, *levels)

    def kubectl(self, *arguments, input=""):
        done = self.server.kubectl(f"--namespace={self.name}", *arguments, input=input)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def apply(self, manifests):
        """Returns what the namespace then has, by kind and name."""
        self.kubectl("apply", "--validate=strict", "--filename=-", input=manifests)
        items = json.loads(self.kubectl("get", "deployments,jobs,configmaps,secrets", "--output=json"))["items"]
        self.objects = {(item["kind"], item["metadata"]["name"]): item for item in items}
        for pod in self.pods:
            pod.mount()
        return self.objects

    def start(self, workload):
        self.pods.append(Pod(self, workload["spec"]["template"]["spec"]))
        return self.pods[-1]

    def secret(self, name, key):
        return b64decode(self.objects["Secret", name]["data"][key])


class Pod:
    def __init__(self, namespace, spec):
        self._namespace, self._spec, (self.container,) = namespace, spec, spec["containers"]
        self.root, self.port = namespace.folder / f"pod{(number := next(_numbers))}", free_port()
        self.ip = f"127.0.9.{number % 250 + 1}"
        self.mount()
        self.env = {variable["name"]: self._value(variable) for variable in self.container["env"]}
        self.env |= {"PATH": str(PROGRAMS), "HOME": self._local(self.env["HOME"]), "TMPDIR": self._local("/tmp")}
        self.env["TAILRACE_DATA"] = self._local(self.env["TAILRACE_DATA"])
        self.cwd = Path(self._local(self.container["workingDir"]))
        self.process = Child(
            self._argv(self.container["command"] + self.container["args"]), log=self.root / "log", cwd=self.cwd
        )

    def mount(self):
        volumes = {volume["name"]: volume for volume in self._spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            path, volume = Path(self._local(mount["mountPath"])), volumes[mount["name"]]
            if secret := volume.get("secret"):
                (key,) = (item["key"] for item in secret["items"] if item["path"] == mount["subPath"])
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._namespace.secret(secret["secretName"], key))
                continue
            path.mkdir(parents=True, exist_ok=True)
            if config := volume.get("configMap"):
                for name, text in self._namespace.objects["ConfigMap", config["name"]]["data"].items():
                    (path / ".new").write_text(text)
                    (path / ".new").replace(path / name)

    def passes(self, probe):
        assert self.process.alive, self.log
        if command := self.container[probe].get("exec"):
            return subprocess.run(self._argv(command["command"]), capture_output=True).returncode == 0
        request = self.container[probe]["httpGet"]
        assert request["port"] == self.container["ports"][0]["name"]
        return get(self.url, request["path"])[0] == 200

    @property
    def url(self):
        return f"http://{self.ip}:{self.port}"

    @property
    def log(self):
        return (self.root / "log").read_text()

    def _value(self, variable):
        match variable.get("valueFrom"):
            case {"secretKeyRef": reference}:
                return self._namespace.secret(reference["name"], reference["key"]).decode()
            case {"fieldRef": {"fieldPath": "status.podIP"}}:
                return self.ip
        return variable["value"].replace("$$", "$")

    def _argv(self, words):
        words = [re.sub(r"\$\((\w+)\)", lambda found: self.env[found[1]], word) for word in words]
        words = [self._local(word) if word.startswith("/") else word.replace("0.0.0.0", self.ip) for word in words]
        for port in self.container.get("ports", ()):  # so that test runs can share a machine
            words = [re.sub(rf"(?<=[: ]){port['containerPort']}\b", str(self.port), word) for word in words]
        return ["env", "-i", *(f"{name}={value}" for name, value in self.env.items()), *words]

    def _local(self, path):
        return f"{self.root}{path}"
