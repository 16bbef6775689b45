"""The chart, installed as docs/cluster.md says. The test takes the kubelet's part, and starts the Pods."""

import base64
import json
import random
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.runs import OPTIONS, predictions
from tests.system.containers import ContainerImage
from tests.system.kube import kubernetes
from tests.system.parts import SECRET, call, certificates, fetch

CHART = Path(__file__).parents[2] / "deploy/chart"
ROLE = "dask.org/component"


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


def install(kube, namespace, values, folder):
    """In a namespace that admits only Pods of the strictest security standard."""
    kube.kubectl("create", "namespace", namespace)
    kube.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    kube.until(lambda: kube.get(namespace, "serviceaccounts"), "there was a service account")
    (folder / "values.json").write_text(json.dumps({"image": "kscm:test", **values}))
    kube.helm("install", "run", CHART, "-n", namespace, "-f", folder / "values.json")


def pods_of(kube, namespace, roles):
    def complete():
        pods = sorted(kube.get(namespace, "pods"), key=lambda pod: pod["metadata"]["labels"][ROLE])
        return [pod["metadata"]["labels"][ROLE] for pod in pods] == roles and pods

    pods = kube.until(complete, f"the operator made the Pods {roles}")
    (policy,), (service,) = kube.get(namespace, "networkpolicies"), kube.get(namespace, "services")
    assert service["spec"]["type"] == "ClusterIP"
    for pod in pods:
        labels = pod["metadata"]["labels"].items()
        assert policy["spec"]["podSelector"]["matchLabels"].items() <= labels
        assert (service["spec"]["selector"].items() <= labels) == ((ROLE, "scheduler") in labels)
        assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        assert SECRET not in json.dumps(pod)
    return pods


def start_pod(kube, pod, address, folder):
    """With its own command, environment, user and Secrets. Only the Service's name becomes an address."""
    spec, namespace = pod["spec"], pod["metadata"]["namespace"]
    (container,) = spec["containers"]
    secrets = {
        secret["metadata"]["name"]: {
            key: base64.b64decode(value).decode() for key, value in secret["data"].items()
        }
        for secret in kube.get(namespace, "secrets")
    }
    env, volumes = {}, {}
    for source in container.get("envFrom", []):
        env |= secrets[source["secretRef"]["name"]]
    for entry in container["env"]:
        env[entry["name"]] = entry["value"].replace(f"run-scheduler.{namespace}.svc.cluster.local", address)
    (folder := folder / pod["metadata"]["name"]).mkdir()
    paths = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in spec["volumes"]:
        if "secret" in volume:
            for key, value in secrets[volume["secret"]["secretName"]].items():
                (folder / key).write_text(value)
            volumes[paths[volume["name"]]] = folder
    command = [re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word) for word in container["command"]]
    user = "{runAsUser}:{runAsGroup}".format(**spec["securityContext"])
    return ContainerImage().start(command, folder.with_suffix(".log"), env, user, volumes)


def test_a_job_from_the_chart_to_its_model(kube, minio, bucket, tiny_set, clean, tmp_path):
    address = f"127.0.{random.randrange(1, 255)}.{random.randrange(1, 255)}"  # the chart's ports are fixed
    model = f"{bucket}/model.kscm"
    values = {
        "args": ["train", f"{bucket}/train", "-o", model, "--work", f"{bucket}/work", *OPTIONS],
        "tls": "kscm-tls",
        "scheduler": {"listen": address},
        "workers": {"count": 2, "cpu": 1},
    }
    install(kube, "job", values, tmp_path)
    secret = "-n", "job", "create", "secret", "generic"
    kube.kubectl(
        *secret, "kscm-store", *(f"--from-literal={name}={value}" for name, value in minio.env.items())
    )
    kube.kubectl(*secret, "kscm-tls", "--from-file", certificates(tmp_path / "tls"))
    pods = pods_of(kube, "job", ["job-runner", "scheduler", "worker", "worker"])

    def report(phase, status):
        patch = json.dumps({"status": {"phase": phase}})
        kube.kubectl("-n", "job", "patch", "pod", "run-runner", "--subresource=status", "-p", patch)
        kube.until(
            lambda: kube.get("job", "daskjobs")[0]["status"]["jobStatus"] == status, f"it was {status}"
        )

    with ExitStack() as stack:
        driver, scheduler, *_ = (stack.enter_context(start_pod(kube, pod, address, tmp_path)) for pod in pods)
        report("Running", "Running")
        probe = pods[1]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"]
        for path in (probe, "/status", "/api/v1/adaptive_target"):
            scheduler.until(lambda path=path: fetch(f"http://{address}:8787{path}"), f"it served {path}")
        assert driver.wait() == 0, driver.output()
        scheduler.until(
            lambda: json.loads(fetch(f"http://{address}:8787/api/v1/get_workers"))["num_workers"] == 2,
            "both joined",
        )
        assert f"tls://{address}:8786" in scheduler.output()
    report("Succeeded", "Successful")
    assert not kube.get("job", "daskclusters")
    # The image has its own builds of the libraries.
    np.testing.assert_allclose(predictions(model, tiny_set), clean, atol=0.02)


def test_a_standing_cluster_has_an_autoscaler(kube, tmp_path):
    install(kube, "standing", {"workers": {"minimum": 1}, "pod": {"nodeSelector": {"pool": "cpu"}}}, tmp_path)
    pods = pods_of(kube, "standing", ["scheduler", "worker"])
    assert all(pod["spec"]["nodeSelector"] == {"pool": "cpu"} for pod in pods)
    owners = kube.until(
        lambda: kube.get("standing", "daskautoscalers")[0]["metadata"].get("ownerReferences"),
        "it was adopted",
    )
    assert [(owner["kind"], owner["name"]) for owner in owners] == [("DaskCluster", "run")]


@pytest.mark.parametrize(
    ("cpu", "threads"),
    [
        (4, 4),
        (2.5, 2),
        ("6", 6),
        ("3.5", 3),
        ("3500m", 3),
        ("3000m", 3),
        ("250m", 1),
        ("+35e-1", 3),
        ("0.002k", 2),
    ],
)
def test_workers_get_a_thread_for_each_whole_core(cpu, threads):
    values = json.dumps({"image": "kscm:test", "workers": {"cpu": cpu}})
    assert f'"--nthreads","{threads}"' in call("helm", "template", CHART, "-f", "-", input=values)


def test_a_cpu_that_is_no_quantity_is_refused():
    with pytest.raises(AssertionError, match=r'workers\.cpu is "4 cores"'):
        call("helm", "template", CHART, "--set", "image=kscm:test,workers.cpu=4 cores")
