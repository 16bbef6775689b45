"""Each fault ends with the predictions of a clean run."""

import errno
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest

from kscm_dask.errors import KSCMError
from kscm_storage.cache import forget_cached
from kscm_storage.workspace import FOLDER
from tests.runs import HARMS, OPTIONS, at_stage, chunks, kscm, predictions, run, stamps, wait_for
from tests.system.clusters import Deaths
from tests.system.parts import small_disk

ON_THE_DRIVER = {"tune-kernel", "fit-svm"}


def test_workers_killed_in_each_stage(tiny_set, clean, empty_cluster, client, tmp_path):
    stages = set()
    (register := tmp_path / "deaths").mkdir()

    def replace_the_dead(stage, _tasks):
        stages.add(stage)
        deaths = 4 if stage == "kernel-tiles" else 2  # other tasks write the tiles
        while len(empty_cluster.workers()) <= deaths:
            empty_cluster.add(plugins=[Deaths(register)])
        return lambda: None

    replace_the_dead("check-images", 0)
    assert run(tiny_set, tmp_path / "work", replace_the_dead) == clean
    assert {"fit-reference", "adapt-images", "kernel-tiles", "predict-images"} < stages
    assert {path.name for path in register.iterdir()} == {
        f"{stage}.{moment}"
        for stage in stages - ON_THE_DRIVER | {"write-block"}
        for moment in ("executing", "memory")
    }


@pytest.mark.parametrize("harm", HARMS)
def test_a_chunk_of_each_stage_damaged_between_runs(tiny_set, clean, tmp_path, harm):
    run(tiny_set, tmp_path)
    before = stamps(tmp_path)
    victims = {path.relative_to(tmp_path / FOLDER).parts[0]: path for path in before}.values()
    for path in victims:
        harm(path)
    assert run(tiny_set, tmp_path) == clean
    assert {path for path, stamp in stamps(tmp_path).items() if stamp != before[path]} == set(victims)


def test_every_chunk_damaged_in_each_stage(tiny_set, clean, cluster, client, tmp_path, caplog):
    stages = {}
    assert run(tiny_set, progress=lambda stage, _: stages.setdefault(stage, lambda: None)) == clean
    for stage, harm in zip(stages, cycle(HARMS)):

        def damage(work=tmp_path / stage, harm=harm):
            for path in chunks(work):
                harm(path)
            client.run(forget_cached)  # as in a large job, whose results do not stay in memory
            forget_cached()

        assert run(tiny_set, tmp_path / stage, at_stage(stage, damage)) == clean, stage
    assert "is missing or damaged; computing it again" in caplog.text


def fill(disk):
    with pytest.raises(OSError) as full:
        (disk / "ballast").write_bytes(bytes(65 * 2**20))
    assert full.value.errno == errno.ENOSPC


def test_a_full_workspace_then_freed(tiny_set, clean, cluster, client, tmp_path):
    with small_disk(tmp_path / "disk", 64) as disk:
        with pytest.raises(KSCMError, match=rf"cannot write {disk}/.*: the disk is full"):
            run(tiny_set, disk, at_stage("adapt-images", lambda: fill(disk)))
        finished = stamps(disk, "fit-reference")
        (disk / "ballast").unlink()
        assert run(tiny_set, disk) == clean
        assert finished and stamps(disk, "fit-reference") == finished


def test_a_full_disk_under_the_model_then_freed(tiny_set, clean, tmp_path):
    with small_disk(tmp_path / "disk", 4) as disk:
        model = disk / "model.kscm"
        command = "train", tiny_set / "train", "-o", model, *OPTIONS, "--work"
        refusal = kscm(*command, disk, status=1).stderr
        assert re.search(rf"error: this needs about [\d.]+ .B in {disk}.*, which has [\d.]+ .B free", refusal)
        assert not chunks(disk, "adapt-images")
        fill(disk)
        assert f"error: cannot write {model}: the disk is full" in kscm(*command, tmp_path, status=1).stderr
        assert not model.exists() and not list(disk.glob("*.partial"))
        (disk / "ballast").unlink()
        kscm(*command, tmp_path)
        assert predictions(model, tiny_set) == clean


@pytest.mark.parametrize("stage", ["check-images", "adapt-images", "predict-images"])
def test_minio_restarted(clean, minio, bucket, cluster, client, caplog, stage):
    def bring_back():
        try:
            wait_for(lambda: "trying again" in cluster.log() + caplog.text, "the outage to be felt")
        finally:
            minio.start()

    with ThreadPoolExecutor(1) as pool:
        restarts = []

        def crash():
            minio.stop()
            restarts.append(pool.submit(bring_back))

        assert run(bucket, f"{bucket}/work", at_stage(stage, crash)) == clean
        restarts[0].result()
