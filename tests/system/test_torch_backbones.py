"""Networks that transformers loads. Most are tiny, with seeded random weights."""

import dataclasses
import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import Backbone, identify, load_network, require

DINO = "facebook/dinov2-small"
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
TINY |= {"image_size": 32, "patch_size": 8}
SCALING = {"image_mean": [0.2, 0.4, 0.6], "image_std": [0.5, 0.25, 0.1]}
IMAGES = list(np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8))


def save(folder, config, scaling=SCALING):
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    return str(folder)


def patches_of(backbone, images=IMAGES):
    return load_network(backbone, "cpu")(images)["patches"]


def assert_alike(ours, theirs):
    """Loose enough for CPUs that run in bfloat16."""
    assert np.linalg.norm(ours.ravel() - np.ravel(theirs)) < 0.05 * np.linalg.norm(theirs)


@pytest.fixture
def vit(tmp_path):
    return save(tmp_path, transformers.ViTConfig(**TINY))


@pytest.mark.parametrize(
    ("kind", "scaling"),
    [
        ("ViT", SCALING),
        ("ViT", {"image_mean": 0.3, "image_std": 0.2}),
        ("ViT", SCALING | {"do_normalize": False}),
        ("ViT", SCALING | {"do_rescale": False}),
        ("ViT", SCALING | {"rescale_factor": 0.01}),
        ("EfficientNet", SCALING | {"rescale_offset": True, "include_top": True}),
    ],
)
def test_pixels_are_scaled_as_transformers_scales_them(vit, tmp_path, kind, scaling):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(scaling))
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**scaling, do_resize=False)
    expected = processor(IMAGES[0])["pixel_values"][0].transpose(1, 2, 0)
    backbone = identify(vit)
    np.testing.assert_allclose(
        (IMAGES[0] - np.array(backbone.mean)) / backbone.deviation, expected, atol=1e-3
    )


@pytest.mark.parametrize(
    "content",
    [
        None,
        "{",
        "[]",
        "{}",
        '{"image_mean": [0, 0, 0], "image_std": [1, 0, 1]}',
        '{"image_mean": [0, NaN, 0], "image_std": 1}',
        '{"image_mean": [0, 0], "image_std": [1, 1]}',
        '{"do_normalize": false, "do_flip_channel_order": true}',
    ],
)
def test_unknown_scaling_is_refused(vit, tmp_path, content):
    path = tmp_path / "preprocessor_config.json"
    path.write_text(content) if content else path.unlink()
    with pytest.raises(KSCMError, match=r"preprocessor_config\.json"):
        identify(vit)


def test_scaling_is_found_in_a_processor_file(vit, tmp_path):
    expected = identify(vit)
    (tmp_path / "preprocessor_config.json").unlink()
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": SCALING}))
    assert identify(vit) == expected


def test_the_preprocessor_file_is_fetched_though_the_cache_has_the_weights(tmp_path, monkeypatch):
    expected = identify(DINO)
    repository = "models--facebook--dinov2-small"
    shutil.copytree(f"{huggingface_hub.constants.HF_HUB_CACHE}/{repository}", tmp_path / repository)
    (copy,) = tmp_path.glob("*/snapshots/*/preprocessor_config.json")
    copy.unlink()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    assert identify(DINO) == expected
    assert copy.exists()


def test_a_later_run_uses_the_stored_scaling_and_format_2_the_folders(vit, tmp_path):
    stored = identify(vit)
    expected = patches_of(stored)
    np.testing.assert_array_equal(patches_of(Backbone(stored.name, stored.weights)), expected)
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": false}')
    assert require(stored) == stored
    assert identify(vit).key != stored.key
    assert not np.allclose(patches_of(identify(vit)), expected, atol=0.1)
    (tmp_path / "preprocessor_config.json").unlink()
    np.testing.assert_array_equal(patches_of(stored), expected)


def test_vit_mae_gives_every_patch_in_its_place(tmp_path):
    backbone = identify(save(tmp_path, transformers.ViTMAEConfig(**TINY)))
    pixels = torch.tensor((IMAGES[0] - np.array(backbone.mean)) / backbone.deviation).float()
    shuffled = transformers.AutoModel.from_pretrained(tmp_path, mask_ratio=0.0)(pixels.permute(2, 0, 1)[None])
    assert_alike(patches_of(backbone)[0], shuffled.last_hidden_state[0, 1:][shuffled.ids_restore[0]].detach())
    np.testing.assert_array_equal(patches_of(backbone), patches_of(backbone))


def test_a_network_that_is_random_in_eval_mode_is_refused(vit):
    def add_noise(module, _, output):
        return output + torch.rand_like(output) if isinstance(module, torch.nn.Conv2d) else None

    with (
        torch.nn.modules.module.register_module_forward_hook(add_noise),
        pytest.raises(KSCMError, match="other features each time"),
    ):
        patches_of(identify(vit))


def test_missing_weights_are_refused_if_they_matter(vit, tmp_path):
    expected = patches_of(identify(vit))
    weights = load_file(tmp_path / "model.safetensors")
    del weights["pooler.dense.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    np.testing.assert_array_equal(patches_of(identify(vit)), expected)
    del weights["embeddings.position_embeddings"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(KSCMError, match=r"lack embeddings\.position_embeddings"):
        patches_of(identify(vit))


def test_a_network_for_text_is_refused(tmp_path):
    with pytest.raises(KSCMError, match="not a network for images"):
        patches_of(identify(save(tmp_path, transformers.BertConfig(**TINY, vocab_size=4))))


def test_timm_networks_are_refused(vit, tmp_path):
    (tmp_path / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    with pytest.raises(KSCMError, match="is a timm network"):
        identify(vit)


@pytest.mark.parametrize("kind", ["ViT", "ViTMAE", "Dinov2", "Dinov2WithRegisters"])
def test_the_side_is_rounded_to_whole_patches(tmp_path, kind):
    backbone = identify(save(tmp_path, getattr(transformers, f"{kind}Config")(**TINY)), 46)
    assert patches_of(backbone).shape == (3, 6, 6, 16)
    assert dataclasses.replace(backbone, side=32).key != backbone.key


def test_dinov2_in_torch_at_140_pixels_gives_what_transformers_gives():
    image = IMAGES[0][:20, :20].repeat(7, 0).repeat(7, 1)
    pixels = torch.tensor((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    expected = transformers.AutoModel.from_pretrained(DINO)(pixels.permute(2, 0, 1)[None]).last_hidden_state
    patches = patches_of(dataclasses.replace(identify(DINO, 140), at_working_size=True), [image])
    assert patches.shape == (1, 10, 10, 384)
    assert np.corrcoef(patches.ravel(), expected[0, 1:].detach().ravel())[0, 1] > 0.99


def test_the_callers_threads_logging_and_random_state_stay(vit, request):
    def state():
        with ThreadPoolExecutor(1) as new_thread:
            inherited = new_thread.submit(torch.get_num_threads).result()
        return (
            (torch.get_num_threads(), inherited),
            logging.getLogger("transformers").level,
            transformers.logging.is_progress_bar_enabled(),
            huggingface_hub.utils.are_progress_bars_disabled(),
            torch.get_rng_state().tolist(),
        )

    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(3)
    before, backbone = state(), identify(vit)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: patches_of(backbone), range(32)))
    assert state() == before
    assert all(np.array_equal(each, results[0]) for each in results)
