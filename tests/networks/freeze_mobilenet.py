"""Write mobilenet.npz: what timm's MobileNetV3 gives for a seeded image.

Run `python -m tests.networks.freeze_mobilenet` where timm is installed. The file was made with timm 1.1.0.
"""

from pathlib import Path

import numpy as np

FROZEN = Path(__file__).with_name("mobilenet.npz")


def seeded_image():
    """160 pixels square, with coarse and fine detail. RandomState's numbers never change."""
    random = np.random.RandomState(0)
    coarse = random.randint(0, 200, (10, 10, 3)).repeat(16, 0).repeat(16, 1)
    return (coarse + random.randint(0, 56, coarse.shape)).astype(np.uint8)


def main():
    import timm
    import torch

    network = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, num_classes=0).eval()
    scaled = (seeded_image() / 255 - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    pixels = torch.tensor(scaled, dtype=torch.float32).permute(2, 0, 1)[None]
    with torch.inference_mode():
        stem = network.bn1(network.conv_stem(pixels))
        outputs = {
            **{f"stage{index}": network.blocks[: index + 1](stem) for index in (2, 4, 5)},
            "summary": network(pixels)[:, :, None, None],
        }
    np.savez_compressed(FROZEN, **{cue: maps.permute(0, 2, 3, 1).numpy() for cue, maps in outputs.items()})


if __name__ == "__main__":
    main()
