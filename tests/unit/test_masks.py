import io

import numpy as np
import pytest
from PIL import Image

from kscm_dask.errors import KSCMError
from kscm_dask.images.masks import decode_mask
from kscm_storage.masks import match_masks, read_keywords
from kscm_storage.sources import iter_inputs

INDICES = np.uint8([[0, 1, 255], [2, 2, 0]])
KEYWORDS = ("sky", "sea", "sand")


def png(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def with_palette():
    image = Image.fromarray(INDICES)
    image.putpalette(list(range(255, -1, -1)) * 3)
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(INDICES),
        with_palette(),
        Image.fromarray(INDICES.astype(np.uint16)),
        Image.fromarray(np.dstack([INDICES] * 3)),
        Image.fromarray(np.dstack([INDICES % 255, 255 * (INDICES < 255).astype(np.uint8)])),
    ],
)
def test_masks_read_as_their_indices(image):
    np.testing.assert_array_equal(decode_mask(png(image), (2, 3), KEYWORDS), INDICES)


@pytest.mark.parametrize(
    "data, message",
    [
        (png(Image.fromarray(INDICES.T.copy())), "the mask is 2 x 3, and its image 3 x 2"),
        (png(Image.fromarray(INDICES | 4)), "index 4, which has no keyword"),
        (png(Image.new("RGB", (3, 2), "red")), "in colour"),
        (png(Image.fromarray(INDICES))[:45], "not a whole PNG"),
        (b"", "not a whole PNG"),
    ],
)
def test_a_bad_mask_is_refused_with_the_cause(data, message):
    with pytest.raises(KSCMError, match=message):
        decode_mask(data, (2, 3), KEYWORDS)


@pytest.mark.parametrize(
    "text", ["sky\nsea\nsand", "\ufeffsky \r\nsea\r\nsand\r\n\r\n", "2: sand\n\n0 sky\n1,sea\n255 void"]
)
def test_keywords_read_the_same_however_they_are_typed(tmp_path, text):
    (tmp_path / "k.txt").write_bytes(text.encode())
    assert read_keywords(str(tmp_path / "k.txt")) == KEYWORDS


@pytest.mark.parametrize("text", ["", "sky\n\nsea", "0 sky\n0 sea", "index,name\n0,sky\n1,sea", "300 sky"])
def test_unclear_keywords_are_refused(tmp_path, text):
    (tmp_path / "k.txt").write_text(text)
    with pytest.raises(KSCMError, match=r"k\.txt"):
        read_keywords(str(tmp_path / "k.txt"))


def matches(root, images, masks):
    for path in [*(f"train/{name}" for name in images), *(f"masks/{name}" for name in masks)]:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    sources = list(iter_inputs([str(root / "train")]))
    found = match_masks(str(root / "masks"), sources)
    return {source.relative: found[source.url].relative for source in sources if source.url in found}


@pytest.mark.parametrize(
    "masks, expected",
    [
        (["a/1.png", "b/1.PNG"], {"a/1.jpg": "a/1.png", "b/1.jpg": "b/1.PNG"}),
        (["a/1.png", "2.png"], {"a/1.jpg": "a/1.png", "b/2.jpg": "2.png"}),
        (["train/a/1.png", "elsewhere/2.png"], {"a/1.jpg": "train/a/1.png", "b/2.jpg": "elsewhere/2.png"}),
        (["train/a/1.png", "test/a/1.png", "test/b/1.png"], {"a/1.jpg": "train/a/1.png"}),
    ],
)
def test_a_mask_is_found_by_path_or_by_a_unique_name(tmp_path, masks, expected):
    assert matches(tmp_path, ["a/1.jpg", "b/1.jpg", "b/2.jpg"], masks) == expected


@pytest.mark.parametrize(
    "masks, message", [(["1.png"], "both"), (["x/2.png", "y/2.png"], "both"), (["3.png"], "no PNG")]
)
def test_an_ambiguous_mask_is_an_error(tmp_path, masks, message):
    with pytest.raises(KSCMError, match=message):
        matches(tmp_path, ["a/1.jpg", "b/1.jpg", "b/2.jpg"], masks)
