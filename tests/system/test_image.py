import json

from tests.system.containers import ContainerImage


def test_the_image_runs_the_demo_without_root_and_read_only(tmp_path):
    image = ContainerImage()
    with image.start(["sh", "-c", "id -u && touch /var/tmp/open-to-all"], tmp_path / "probe.log") as probe:
        assert probe.wait() == 1
        assert probe.output().startswith("10001\n") and "Read-only file system" in probe.output()
    with image.start([*image.config["Entrypoint"], "demo", "--json"], tmp_path / "demo.log") as demo:
        assert demo.wait() == 0, demo.output()
    result = json.loads(demo.output()[demo.output().index("{") :])
    assert result["model"] == "kscm-demo/model.kscm" and result["balanced_accuracy"] > 0.6
