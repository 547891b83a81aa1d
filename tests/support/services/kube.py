"""A real kube-apiserver and etcd. There is no kubelet, so tests write pod statuses themselves."""

import json
import ssl
import subprocess
from contextlib import contextmanager, suppress

import httpx

from phaseline.process.ports import free_port
from tests.support.running.servers import until
from tests.support.services.programs import needed

ADMIN_TOKEN, COLLECTOR_TOKEN = "admin-token", "collector-token-hunter2"


class Kube:
    def __init__(self, folder, **flags):
        self._flags = flags
        self.folder, self.port, self._etcd_port = folder, free_port(), free_port()
        self.url, self._processes = f"https://127.0.0.1:{self.port}", {}
        subprocess.run(["openssl", "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n{COLLECTOR_TOKEN},collector,2\n")

    def _run(self, name, **flags):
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
            self._run("etcd", data_dir="etcd", **clients, **peers)
        self._run(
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

    def stop(self, *names):
        for name in names or list(self._processes):
            process = self._processes.pop(name)
            process.kill()
            process.wait()

    def call(self, method, path, body=None):
        headers = {"authorization": f"Bearer {ADMIN_TOKEN}"}
        headers["content-type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        trust = ssl.create_default_context(cafile=self.folder / "certs/apiserver.crt")
        content = body and json.dumps(body)
        answer = httpx.request(method, self.url + path, content=content, headers=headers, verify=trust, trust_env=False)
        return answer.raise_for_status()

    def compact(self):
        """Forget every version but the newest, as the API server does with those older than five minutes."""
        for _ in range(2):  # A watch begins one version after the one that it names.
            changed = self.call("POST", "/api/v1/namespaces", {"metadata": {"generateName": "compact-"}})
        version, etcd = changed.json()["metadata"]["resourceVersion"], f"--endpoints=127.0.0.1:{self._etcd_port}"
        subprocess.run([needed("etcdctl"), etcd, "compact", version], check=True, capture_output=True)

    def namespace(self, name):
        """Creates it, and gives the collector the least that it needs there."""
        rbac, named = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{name}", {"metadata": {"name": name}}
        self.call("POST", "/api/v1/namespaces", named)
        rule = {"apiGroups": [""], "resources": ["pods", "events"], "verbs": ["list", "watch"]}
        self.call("POST", f"{rbac}/roles", {**named, "rules": [rule]})
        grant = {"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": "collector"}]}
        self.call("POST", f"{rbac}/rolebindings", {**named, **grant})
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
