"""A real Kubernetes API server with its controllers and the Dask operator. No kubelet runs."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from importlib.resources import files

from tests.runs import wait_for
from tests.system.parts import Process, call, certificates, free_ports, program

TOKEN = "dummy-token-of-the-tests"


class Kubernetes:
    def __init__(self, folder, url):
        self.config = folder / "kubeconfig"
        self.config.write_text(
            json.dumps(
                {
                    "apiVersion": "v1",
                    "kind": "Config",
                    "clusters": [
                        {
                            "name": "test",
                            "cluster": {"server": url, "certificate-authority": f"{folder}/tls/ca.crt"},
                        }
                    ],
                    "users": [{"name": "test", "user": {"token": TOKEN}}],
                    "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                    "current-context": "test",
                }
            )
        )
        self.options = ["--kubeconfig", self.config]
        self.cache = ["--cache-dir", folder / "cache"]

    def kubectl(self, *arguments):
        return call("kubectl", *self.options, *self.cache, *arguments)

    def helm(self, *arguments):
        return call("helm", *self.options, *arguments)

    def get(self, namespace, kind):
        return json.loads(self.kubectl("-n", namespace, "get", kind, "-o", "json"))["items"]

    def answers(self, question):
        question = [program("kubectl"), *self.options, *self.cache, "get", question]
        return subprocess.run(question, capture_output=True).returncode == 0

    def until(self, condition, what):
        return self.operator.until(condition, what, pause=0.3)


@contextmanager
def kubernetes(folder):
    tls = certificates(folder / "tls")
    clients, peers, api = free_ports(3)
    etcd, url = f"http://127.0.0.1:{clients}", f"https://127.0.0.1:{api}"
    (folder / "tokens.csv").write_text(f"{TOKEN},tester,1,system:masters\n")
    cluster = Kubernetes(folder, url)
    with ExitStack() as stack:

        def start(name, **flags):
            words = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            return stack.enter_context(Process([program(name), *words], folder / f"{name}.log"))

        start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=f"http://127.0.0.1:{peers}",
        )
        start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=api,
            endpoint_reconciler_type="none",  # it refuses a loopback address
            tls_cert_file=tls / "tls.crt",
            tls_private_key_file=tls / "tls.key",
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=url,
            service_account_key_file=tls / "tls.crt",
            service_account_signing_key_file=tls / "tls.key",
            service_cluster_ip_range="10.0.0.0/24",
        ).until(lambda: cluster.answers("--raw=/readyz"), "the API server was ready", pause=0.3)
        definitions = files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator/crds"
        cluster.kubectl("apply", "--server-side", "-f", definitions)
        wait_for(
            lambda: cluster.answers("daskautoscalers,daskclusters,daskjobs,daskworkergroups"), "Dask's kinds"
        )
        start(
            "kube-controller-manager",
            kubeconfig=cluster.config,
            secure_port=0,
            leader_elect="false",
            controllers="deployment,replicaset,serviceaccount,garbagecollector",
        )
        operator = [sys.executable, "-m", "kopf", "run", "-A", "--standalone"]
        cluster.operator = stack.enter_context(
            Process(
                [*operator, "-m", "dask_kubernetes.operator.controller"],
                folder / "operator.log",
                {"KUBECONFIG": str(cluster.config)},
            )
        )
        yield cluster
