"""A real kube-apiserver and etcd. There is no kubelet, so tests write pod statuses themselves."""

import json
import ssl
import subprocess
from contextlib import contextmanager, suppress
from functools import cached_property

import httpx

from phaseline.process.ports import free_port
from tests.support.inputs.events import unique
from tests.support.running.servers import until
from tests.support.services.programs import needed

ADMIN_TOKEN, COLLECTOR_TOKEN = "admin-token", "collector-token-hunter2"
WORKLOADS = ["deployments", "statefulsets", "daemonsets", "jobs", "cronjobs"]


class Kube:
    def __init__(self, folder, **flags):
        self._flags = flags
        self.folder, self.port, self._etcd_port = folder, free_port(), free_port()
        self.url, self._processes = f"https://127.0.0.1:{self.port}", {}
        subprocess.run(["openssl", "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n{COLLECTOR_TOKEN},collector,2\n")

    def run(self, name, **flags):
        line = [needed(name), *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())]
        with (self.folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(line, cwd=self.folder, stdout=log, stderr=log)

    def start(self):
        etcd, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{free_port()}"
        if "etcd" not in self._processes:
            clients = {"listen_client_urls": etcd, "advertise_client_urls": etcd}
            peers = {
                "listen_peer_urls": peer,
                "initial_advertise_peer_urls": peer,
                "initial_cluster": f"default={peer}",
            }
            # Beside tests that write much, a sync is slow, and every change in the cluster waits for one.
            self.run("etcd", data_dir="etcd", unsafe_no_fsync="true", **clients, **peers)
        self.run(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            endpoint_reconciler_type="none",
            cert_dir="certs",
            service_cluster_ip_range="10.96.0.0/24",
            service_account_issuer=self.url,
            service_account_key_file="sa.key",
            service_account_signing_key_file="sa.key",
            token_auth_file="tokens.csv",
            authorization_mode="RBAC",
            disable_admission_plugins="ServiceAccount",
            **self._flags,
        )
        until(self._is_ready, "kube-apiserver", 180)

    def _is_ready(self):
        assert all(process.poll() is None for process in self._processes.values()), f"see the logs in {self.folder}"
        with suppress(OSError, httpx.HTTPError):
            return self.call("GET", "/readyz").is_success
        self._disconnect()  # The certificate may have been half written.
        return False

    def stop(self, *names):
        for name in names or list(self._processes):
            process = self._processes.pop(name)
            process.kill()
            process.wait()
        self._disconnect()

    def _disconnect(self):
        if http := self.__dict__.pop("_http", None):
            http.close()

    def call(self, method, path, body=None):
        headers = {"authorization": f"Bearer {ADMIN_TOKEN}"}
        headers["content-type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return self._http.request(method, path, content=body and json.dumps(body), headers=headers).raise_for_status()

    @cached_property
    def _http(self):
        trust = ssl.create_default_context(cafile=self.folder / "certs/apiserver.crt")
        return httpx.Client(base_url=self.url, verify=trust, trust_env=False, timeout=60)

    def compact(self):
        """Forget every version but the newest, as the API server does with those older than five minutes."""
        for _ in range(2):  # A watch begins one version after the one that it names.
            changed = self.call("POST", "/api/v1/namespaces", {"metadata": {"generateName": "compact-"}})
        version, etcd = changed.json()["metadata"]["resourceVersion"], f"--endpoints=127.0.0.1:{self._etcd_port}"
        subprocess.run([needed("etcdctl"), etcd, "compact", version], check=True, capture_output=True)

    def allow(self, resources, namespace=None):
        """Lets the collector list and watch these, in one namespace or in all."""
        rbac, named = "/apis/rbac.authorization.k8s.io/v1", {"metadata": {"name": unique("collector")}}
        roles, kind = (
            (f"{rbac}/namespaces/{namespace}/role", "Role") if namespace else (f"{rbac}/clusterrole", "ClusterRole")
        )
        rule = {"apiGroups": ["", "apps", "batch"], "resources": resources, "verbs": ["list", "watch"]}
        self.call("POST", f"{roles}s", {**named, "rules": [rule]})
        grant = {"roleRef": {"kind": kind, **named["metadata"]}, "subjects": [{"kind": "User", "name": "collector"}]}
        self.call("POST", f"{roles}bindings", {**named, **grant})

    def namespace(self, name):
        """Creates it, and gives the collector the least that it needs there."""
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.allow(["pods", "events"], name)
        return f"/api/v1/namespaces/{name}"


@contextmanager
def running_kube(folder, **flags):
    for name in ("kube-apiserver", "etcd", "openssl"):
        needed(name)
    kube = Kube(folder, **flags)
    try:
        kube.start()
        yield kube
    finally:
        kube.stop()


def write_kubeconfig(path, url, token=COLLECTOR_TOKEN, authority=None):
    cluster = {"server": url, **({"certificate-authority": str(authority)} if authority else {})}
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    path.write_text(json.dumps(config))
    return path
