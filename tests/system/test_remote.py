"""A scheduler elsewhere, and everything on S3."""

import os
import pickle
import shutil
import sys

import numpy as np
import pytest
import zarr
from distributed import SchedulerPlugin

import kscm_dask
from kscm_dask.errors import KSCMError
from kscm_storage import locations, model_file
from kscm_storage.kernel_store import KernelStore
from tests.runs import KSCM, OPTIONS, at_stage, chunks, kscm, predictions, run, wait_for
from tests.system.parts import KEY, SECRET, Process, certificates, free_ports


class Graphs(SchedulerPlugin):
    def __init__(self):
        self.seen = []

    def update_graph(self, scheduler, *, tasks, **_):
        self.seen += [pickle.dumps(scheduler.tasks[key].run_spec) for key in tasks]


def test_everything_on_s3_and_no_secret_anywhere(tiny_set, clean, minio, bucket, cluster, tmp_path):
    cluster.scheduler.add_plugin(graphs := Graphs())
    minio.files.touch(f"{bucket}/train/city/_SUCCESS")
    model, table, store = (f"{bucket}/out/{name}" for name in ("model.kscm", "table.csv", "pairs.zarr"))
    remote = "--work", f"{bucket}/work", "--verbose"
    env = {"DASK_SCHEDULER_ADDRESS": cluster.address}
    runs = [
        kscm("train", f"{bucket}/train", "-o", model, *OPTIONS, *remote, "--scheduler", cluster.address),
        kscm("predict", model, f"{bucket}/test", "-o", table, *remote, env=env),
        kscm("kernel", f"{bucket}/train", "-o", store, *OPTIONS, *remote, env=env),
    ]
    assert predictions(model, tiny_set) == clean
    rows = [line.split(",") for line in minio.files.read_text(table).splitlines()[1:]]
    assert [float(row[2]) for row in rows] == [round(max(each[:-1]), 4) for each in clean]
    kscm("kernel", tiny_set / "train", "-o", tmp_path / "pairs", *OPTIONS)
    matrices = [zarr.open_array(f"{each}/divergence", mode="r")[:] for each in (store, tmp_path / "pairs")]
    assert np.array_equal(*matrices) and matrices[0].shape == (18, 18)

    stored = minio.files.cat(minio.files.find(bucket))
    assert not [name for name in stored if name.endswith(".partial")]
    logs = [text.encode() for text in (cluster.log(), *(each.stdout + each.stderr for each in runs))]
    everything = b"".join([*graphs.seen, *logs, *stored.values()])
    assert bucket.encode() in b"".join(graphs.seen)
    assert KEY.encode() not in everything and SECRET.encode() not in everything


def test_targets_in_a_missing_bucket_are_refused_before_the_work(tiny_set, minio):
    for attempt in (
        lambda: model_file.check_target("s3://missing/model.kscm"),
        KernelStore("s3://missing/pairs").check_target,
        lambda: run(tiny_set, "s3://missing/work"),
    ):
        with pytest.raises(KSCMError, match=r"cannot write to s3://missing.*bucket does not exist"):
            attempt()
    assert locations.is_folder("s3://missing") is None


def test_wrong_keys_and_a_wrong_endpoint_are_named(bucket, tmp_path):
    command = "train", f"{bucket}/train", "-o", tmp_path / "model.kscm"
    refusal = kscm(*command, status=1, env={"AWS_SECRET_ACCESS_KEY": "dummy-and-wrong"}).stderr
    assert refusal == f"error: {bucket}/train: permission denied; check the credentials\n"
    nowhere = f"http://127.0.0.1:{free_ports(1)[0]}"
    refusal = kscm(*command, status=1, env={"AWS_ENDPOINT_URL": nowhere}).stderr
    assert refusal.startswith(f'error: Could not connect to the endpoint URL: "{nowhere}')


def test_workers_join_and_leave(tiny_set, clean, empty_cluster, client, tmp_path, caplog):
    def join_when_asked():
        wait_for(lambda: empty_cluster.scheduler.tasks, "a task that asks for a worker")
        empty_cluster.add()

    def relieve(*_):
        before = list(empty_cluster.workers().values())
        empty_cluster.add()
        client.retire_workers(before)

    empty_cluster.local.loop.add_callback(
        lambda: empty_cluster.local.loop.run_in_executor(None, join_when_asked)
    )
    progress = at_stage("fit-reference", relieve, after_a_task=True)
    assert run(tiny_set, tmp_path, progress) == clean
    assert "waiting for a worker to join" in caplog.text and not progress.pending


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("lack", ["images", "workspace", "keys"])
def test_a_deprived_worker_is_named(tiny_set, bucket, cluster, client, tmp_path, lack, late):
    work = f"{bucket}/work" if lack == "keys" else tmp_path
    options, cause = {
        "images": ({"hidden": tiny_set}, f"cannot read {tiny_set}/train/city/0.png (no such file"),
        "workspace": ({"hidden": tmp_path}, f"does not share {work}/kscm-workspace with us"),
        "keys": ({"env": {"AWS_SECRET_ACCESS_KEY": "dummy-and-wrong"}}, f"cannot write to {work}"),
    }[lack]
    deprived = []

    def join():
        others = list(cluster.processes) if late else []
        deprived.append(cluster.add(**options))
        cluster.kill(*others)

    with pytest.raises(KSCMError) as refusal:
        run(tiny_set, work, at_stage("check-images", join) if late else join())
    assert f"worker {deprived[0]} {cause}" in str(refusal.value)
    assert not chunks(tmp_path)


def test_a_worker_without_the_kernel_store_is_named(tiny_set, cluster, tmp_path):
    (output := tmp_path / "output").mkdir()
    address = cluster.add(hidden=output)
    command = "kernel", tiny_set / "train", "-o", output, *OPTIONS, "--work", tmp_path
    refusal = kscm(*command, "--scheduler", cluster.address, status=1).stderr
    assert f"error: worker {address} does not share {output} with us" in refusal
    assert not chunks(tmp_path, "adapt-images") and not list(output.iterdir())


DASK = [sys.executable, "-m", "dask"]
SCHEDULER = [*DASK, "scheduler", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--host"]
WORKER = [*DASK, "worker", "--no-nanny", "--no-dashboard", "--nthreads=1", "--dashboard-address=127.0.0.1:0"]


def test_a_worker_of_another_version_is_named(tiny_set, cluster, tmp_path):
    shutil.copytree(kscm_dask.__path__[0], tmp_path / "other/kscm_dask")
    with (tmp_path / "other/kscm_dask/errors.py").open("a") as source:
        source.write("# patched\n")
    env = {"PYTHONPATH": f"{tmp_path}/other:{os.getenv('PYTHONPATH', '')}", "PYTHONSAFEPATH": "1"}
    with Process([*WORKER, cluster.address, "--name=other"], tmp_path / "log", env) as worker:
        address = worker.until(lambda: cluster.workers().get("other"), "it joined")
        command = "train", tiny_set / "train", "-o", tmp_path / "model", "--work", tmp_path
        refusal = kscm(*command, "--scheduler", cluster.address, status=1).stderr
    assert f"error: worker {address} runs kscm {kscm_dask.__version__}+" in refusal
    assert not chunks(tmp_path)


def test_a_lost_scheduler_ends_the_run_with_one_line(tiny_set, tmp_path):
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    command = [*KSCM, "train", tiny_set / "train", "-o", tmp_path / "model", "--work", tmp_path]
    with (
        Process([*SCHEDULER, address], tmp_path / "scheduler.log") as scheduler,
        Process([*command, "--scheduler", address], tmp_path / "log") as driver,
    ):
        driver.until(lambda: "waiting for a worker" in driver.output(), "it had connected")
        scheduler.kill()
        assert driver.wait() == 1
    assert driver.output().splitlines()[2:] == [
        "error: the scheduler stopped or restarted; run the same command again"
    ]


def tls_settings(folder):
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": f"{folder}/ca.crt"}
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        settings |= {f"TLS__{role}__CERT": f"{folder}/tls.crt", f"TLS__{role}__KEY": f"{folder}/tls.key"}
    return {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in settings.items()}


def test_tls_by_dasks_own_configuration(tiny_set, clean, tmp_path):
    ours, strangers = (tls_settings(certificates(tmp_path / name)) for name in ("ours", "strangers"))
    address = f"tls://127.0.0.1:{free_ports(1)[0]}"
    command = "train", tiny_set / "train", "-o", tmp_path / "model.kscm", *OPTIONS, "--scheduler", address
    with (
        Process([*SCHEDULER, address], tmp_path / "scheduler.log", ours),
        Process([*WORKER, address], tmp_path / "worker.log", ours),
    ):
        kscm(*command, env=ours)
        assert predictions(tmp_path / "model.kscm", tiny_set) == clean
        for env in ({}, strangers):
            assert (
                f"error: cannot reach the scheduler at {address}" in kscm(*command, status=1, env=env).stderr
            )
