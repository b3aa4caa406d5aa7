"""A real Kubernetes API server on loopback. It has no nodes, so it runs no containers."""

import json
import secrets
import subprocess
from contextlib import contextmanager

import trustme

from harness.processes import Process, free_port, until

NAMESPACE = "watch"


class Kubectl:
    def __init__(self, programs, folder, port, token):
        self._command = [
            programs / "kubectl",
            "--kubeconfig=/dev/null",
            f"--server=https://127.0.0.1:{port}",
            f"--certificate-authority={folder / 'ca.pem'}",
            f"--token={token}",
            f"--cache-dir={folder / 'cache'}",
            f"--namespace={NAMESPACE}",
        ]

    def attempt(self, *arguments, given=None):
        command = [*self._command, *arguments]
        text = given and json.dumps(given)
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    def __call__(self, *arguments, given=None):
        done = self.attempt(*arguments, given=given)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, kind, name):
        return json.loads(self("get", kind, name, "--output=json"))

    def declare(self, group, kind):
        """It takes any object of that kind. Its schema is checked apart."""
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {
            "name": "v1",
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": schema},
        }
        names = {"kind": kind, "plural": plural}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        }
        self("create", "--filename=-", given=definition)
        until(lambda: self.attempt("get", plural).returncode == 0)


@contextmanager
def api_server(programs, folder):
    """Its namespace admits only pods that keep to the `restricted` standard."""
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in "ab")
    port = free_port()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(key := folder / "key.pem")
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    api = {
        "etcd-servers": clients,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.96.0.0/24",
        "tls-cert-file": folder / "cert.pem",
        "tls-private-key-file": key,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": "https://127.0.0.1",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "disable-admission-plugins": "ServiceAccount",
    }

    def started(name, flags):
        command = [programs / name, *(f"--{flag}={value}" for flag, value in flags.items())]
        return Process(command, folder / f"{name}.log")

    with started("etcd", etcd), started("kube-apiserver", api):
        kubectl = Kubectl(programs, folder, port, token)
        until(lambda: kubectl.attempt("get", "--raw=/readyz").returncode == 0, 180)
        kubectl("create", "namespace", NAMESPACE)
        levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        kubectl("label", "namespace", NAMESPACE, *levels)
        yield kubectl
