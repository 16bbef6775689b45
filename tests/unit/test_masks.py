import io
import pickle
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter

from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.pipeline import mask_pictures
from kscm_dask.pipeline.masks import masks_among
from kscm_storage.sources import Source, iter_inputs
from tests.files import find_masks

SIZE = (24, 32)
THREE = ("sky", "sea", "sand")
TWO = ("forest", "houses")
COLOURS = [(60, 16, 152), (132, 41, 246), (110, 193, 228)]
COLOUR_MAP = "#3c1098 sky\n#8429f6 sea\n#6ec1e4 sand"


def stripes(*values, dtype=np.uint8):
    """A mask of equal upright stripes."""
    return np.array(values, dtype)[np.arange(SIZE[1]) * len(values) // SIZE[1]][None].repeat(SIZE[0], axis=0)


def encoded(image, kind="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tiff(array, **options):
    tifffile.imwrite(file := io.BytesIO(), array, **options)
    return file.getvalue()


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.ravel(colours).tolist())
    return image


def find(root, masks, keywords, **options):
    """Write the masks as files, and find them for as many images."""
    (root / "masks").mkdir(exist_ok=True)
    for number, mask in enumerate(masks):
        (root / f"masks/{number}.png").write_bytes(mask if isinstance(mask, bytes) else encoded(mask))
    if isinstance(keywords, str):
        (root / "k.txt").write_text(keywords)
        keywords = str(root / "k.txt")
    images = [Source(str(root / f"images/{n}.jpg"), f"{n}.jpg", f"{n}.jpg") for n in range(len(masks))]
    return find_masks(str(root / "masks"), images, keywords, **options)


def named(found):
    """The keywords in each mask from left to right, with - for unlabelled."""
    names = dict(enumerate(found.keywords)) | {255: "-"}
    rows = (pickle.loads(pickle.dumps(mask)).read(SIZE)[12].tolist() for mask in found.of_image)
    return [" ".join(dict.fromkeys(names[index] for index in row)) for row in rows]


INDICES = stripes(0, 1, 255, 2)
TURNED = Image.Exif()
TURNED[0x0112] = 6


@pytest.mark.parametrize(
    "mask",
    [
        INDICES,
        with_palette(INDICES, list(range(255, -1, -1)) * 3),
        INDICES.astype(np.uint16),
        np.dstack([INDICES] * 3),
        np.dstack([INDICES % 255, 255 * (INDICES < 255).astype(np.uint8)]),
        encoded(INDICES, "BMP"),
        encoded(np.rot90(INDICES), exif=TURNED),
        tiff(INDICES, compression="lzw"),
        tiff(INDICES, colormap=np.random.default_rng(0).integers(0, 65535, (3, 256), np.uint16)),
        tiff(stripes(0, 1, -1, 2, dtype=np.int32)),
        tiff(stripes(0, 1, np.nan, 2, dtype=np.float32)),
        tiff(stripes(0, 1, -3.4e38, 2, dtype=np.float32), extratags=[(42113, "s", 0, "-3.4e38")]),
    ],
    ids=range(12),
)
def test_masks_read_as_their_indices(tmp_path, mask):
    read = find(tmp_path, [mask], THREE).of_image[0].read(SIZE)
    np.testing.assert_array_equal(read, INDICES, strict=True)


@pytest.mark.parametrize(
    "masks, keywords, unlabelled, expected",
    [
        ([(0, 255), (0,), (255,)], TWO, None, ["forest houses", "forest", "houses"]),
        ([(0,), (255,)], TWO, None, ["forest", "houses"]),
        ([(0, 255)], "0 forest\n255 houses", None, ["forest houses"]),
        ([(0, 255)], "255 forest\n0 houses", None, ["houses forest"]),
        ([(0, 255)], "0 forest\n1 houses", None, ["forest houses"]),
        ([(0, 255)], "forest:0,0,0::\nhouses:250,50,83::", None, ["forest houses"]),
        ([(0, 255)], "forest #ffffff\nhouses #000000", None, ["houses forest"]),
        ([(0, 1)], "forest:0,0,0::\nhouses:250,50,83::", None, ["forest houses"]),
        ([(0, 38)], TWO, None, ["forest houses"]),
        ([(0, 128), (255, 0)], THREE, None, ["sky sea", "sand sky"]),
        ([(1, 2), (3, 255)], THREE, None, ["sky sea", "sand -"]),
        ([(0, 255), (255, 1)], TWO, None, ["forest -", "- houses"]),
        ([(0, 255), (0, 1, 255)], TWO, None, ["forest -", "forest houses -"]),
        ([(1, 2)], ("background", "sea", "sand"), None, ["sea sand"]),
        ([(1, 2)], "0 sky\n1 sea\n2 sand", None, ["sea sand"]),
        ([(1, 2)], "1 sky\n2 sea\n3 sand", None, ["sky sea"]),
        ([(0, 1, 255)], THREE, None, ["sky sea -"]),
        ([(0, 128, 255)], TWO, 128, ["forest - houses"]),
        ([(0, 128, 255)], TWO, "255", ["forest houses -"]),
        ([(0, 1, 2, 3)], THREE, 0, ["- sky sea sand"]),
        ([(0, 1, 2)], THREE, "sea", ["sky - sand"]),
        ([(0, 1, 2)], "Unlabeled\nsky\nsea", None, ["- sky sea"]),
        ([(0, 1), (0, 255)], "0 forest\n1 houses\n255 houses", None, ["forest houses"] * 2),
        ([(0, 1), (0, 255)], TWO, 255, ["forest houses", "forest -"]),
    ],
)
def test_values_are_read_as_the_whole_set_means_them(tmp_path, masks, keywords, unlabelled, expected):
    assert (
        named(find(tmp_path, [stripes(*each) for each in masks], keywords, unlabelled=unlabelled)) == expected
    )


@pytest.mark.parametrize("place", [0, 17, 39])
def test_one_scribble_of_a_rare_keyword_keeps_255_unlabelled(place):
    masks = [stripes(0, 255)] * 40
    masks[place] = stripes(1, 255)
    found = named(find_masks(masks, [Source("", "", "")] * 40, TWO))
    assert (found.pop(place), set(found)) == ("houses -", {"forest -"})


@pytest.mark.parametrize("place", [0, 17, 39])
def test_a_rare_last_keyword_shows_that_the_masks_count_from_one(place):
    masks = [stripes(1, 2)] * 40
    masks[place] = stripes(3)
    found = named(find_masks(masks, [Source("", "", "")] * 40, THREE))
    assert (found.pop(place), set(found)) == ("sand", {"sky sea"})


def test_photographs_are_not_taken_for_masks():
    photo = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    with pytest.raises(KSCMError, match="looks like a photograph"):
        find_masks([photo], [Source("", "", "")], TWO)


def test_black_and_white_is_read_however_it_was_saved(tmp_path):
    plain = stripes(0, 255)
    optimised = with_palette(stripes(1, 0), [(255, 255, 255), (0, 0, 0)])
    assert named(find(tmp_path, [plain, plain > 0, optimised], TWO)) == ["forest houses"] * 3
    soft = [encoded(plain, "JPEG", quality=60), Image.fromarray(plain).filter(ImageFilter.GaussianBlur(1))]
    for mask in find(tmp_path, soft, TWO).of_image:
        np.testing.assert_array_equal(mask.read(SIZE), stripes(0, 1))


@pytest.mark.parametrize(
    "masks, keywords, message",
    [
        ([(0, 255)], THREE, "only the keyword sky.*'255 crack'"),
        ([(0, 255)], ("crack",), "only the keyword crack"),
        ([(0,), (0,)], TWO, "only the keyword forest"),
        ([(255,)], TWO, "label no pixel"),
        ([(0, 128, 255)], TWO, "unclear what 128 means.*`unlabelled`"),
        ([(0, 1, 2, 3)] * 50, THREE, "unclear what 3 means in 50 of the 50 masks"),
        ([(0, 1), (0, 255)], TWO, r"0\.png marks the second keyword with 1.*only 0 and 255 in .*1\.png"),
        ([(1, 2), (2, 255)], THREE, r"0\.png, hold the values 1, 2 but no 0.*'0 sky' or '1 sky'"),
        ([COLOURS], THREE, "#3c1098.*gives no colours"),
        ([[colour[::-1] for colour in COLOURS]], COLOUR_MAP, "#98103c.*gives the colours #3c1098"),
    ],
)
def test_an_unclear_set_is_refused_once_with_the_cause(tmp_path, masks, keywords, message):
    with pytest.raises(KSCMError, match=message) as error:
        find(tmp_path, [stripes(*each) for each in masks], keywords)
    assert str(error.value).count(".png") <= 3


def test_test_masks_take_the_models_keywords_and_may_show_one(tmp_path):
    assert named(find(tmp_path, [stripes(0, 255)], None, known=THREE)) == ["sky -"]
    assert named(find(tmp_path, [stripes(0, 255)], None, known=TWO)) == ["forest houses"]
    with pytest.raises(SettingsError, match="`keywords`"):
        find(tmp_path, [stripes(0, 255)], None)


@pytest.mark.parametrize(
    "values, keywords",
    [
        ((0, 1, 2), THREE),
        ((1, 2, 3), THREE),
        ((0, 128, 255), THREE),
        ((0, 7, 255), "0 sky\n7 sea\n255 sand"),
        (COLOURS, COLOUR_MAP),
        ([(255, 255, 255), (0, 0, 0), (255, 0, 0)], "#ffffff sky\n#000000 sea\n#ff0000 sand"),
    ],
)
@pytest.mark.parametrize("shown", [(0, 1), (1, 2), (0, 2)])
def test_test_masks_that_lack_a_keyword_are_read_as_in_training(tmp_path, values, keywords, shown):
    trained, mask = find(tmp_path, [stripes(*values)], keywords), stripes(*(values[at] for at in shown))
    for given in (None, THREE):
        found = find(tmp_path, [mask], given, known=trained.keywords, known_codes=trained.codes)
        assert named(found) == [" ".join(THREE[at] for at in shown)]


def test_colours_are_read_in_rgb_and_in_any_palette(tmp_path):
    masks = [
        stripes(*COLOURS),
        with_palette(stripes(2, 1, 0), COLOURS[::-1]),
        tiff(stripes(*COLOURS).transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        stripes(*COLOURS) + np.uint8(2),
        stripes((155, 155, 155), COLOURS[1], (0, 0, 0)),
        stripes((0, 0, 0)),
        stripes(2, 1, 0),
    ]
    assert named(find(tmp_path, masks, COLOUR_MAP)) == ["sky sea sand"] * 4 + ["- sea", "-", "sand sea sky"]
    assert named(find(tmp_path, [masks[3]], COLOUR_MAP)) == ["sky sea sand"]


def test_an_unlisted_colour_is_an_error_unless_it_is_an_edge_or_named(tmp_path):
    edged = stripes(*COLOURS)
    edged[:, 11] = (96, 28, 199)
    masks = [edged, stripes(COLOURS[0], (255, 0, 0), (0, 255, 0))]
    first, second = find(tmp_path, masks, COLOUR_MAP).of_image
    assert first.read(SIZE)[0, 10:13].tolist() == [0, 255, 1]
    with pytest.raises(KSCMError, match=r"1\.png: the mask holds the colour #ff0000"):
        second.read(SIZE)
    assert named(find(tmp_path, masks, COLOUR_MAP, unlabelled="#FF0000; 0,255,0"))[1] == "sky -"
    with pytest.raises(SettingsError, match="`unlabelled` is 'reddish'"):
        find(tmp_path, masks, COLOUR_MAP, unlabelled="reddish")


def test_customary_colours_need_no_colour_map(tmp_path):
    voc = stripes((0, 0, 0), (128, 0, 0), (224, 224, 192), (0, 128, 0))
    assert named(find(tmp_path, [voc], THREE)) == ["sky sea - sand"]
    assert named(find(tmp_path, [stripes((250, 50, 83), (0, 0, 0))], TWO)) == ["houses forest"]


@pytest.mark.parametrize(
    "mask, message",
    [
        (INDICES.T.copy(), "the mask is 24 x 32, and its image 32 x 24"),
        (stripes(0, 4), "the mask holds the index 4, which has no keyword"),
        (encoded(INDICES)[:45], "damaged"),
        (tiff(INDICES)[:300], "damaged"),
        (tiff(stripes(0, 0.5, dtype=np.float32)), "holds 0.5"),
        (tiff(np.stack([INDICES] * 5), photometric="minisblack"), "5 bands or pages"),
        (b"", "not a PNG"),
    ],
    ids=range(7),
)
def test_a_bad_mask_is_named_with_the_cause(tmp_path, mask, message):
    with pytest.raises(KSCMError, match=rf"2\.png: .*{message}"):
        find(tmp_path, [INDICES, INDICES, mask], THREE).of_image[2].read(SIZE)


def test_one_fault_in_every_file_is_one_short_message(tmp_path):
    with pytest.raises(
        KSCMError, match=r"cannot use 30 masks:\n.* and 27 more: the mask is not a PNG[^\n]*$"
    ):
        find(tmp_path, [b"version https://git-lfs"] * 30, THREE)


def test_a_sample_settles_masks_of_indices(tmp_path, monkeypatch):
    read, read_bytes = [], mask_pictures.read_bytes
    monkeypatch.setattr(mask_pictures, "read_bytes", lambda url: read.append(url) or read_bytes(url))
    find(tmp_path, [INDICES] * 100, THREE)
    assert 0 < len(read) <= 20


def test_from_python_each_image_has_a_path_an_array_or_none(tmp_path):
    (path := tmp_path / "any.png").write_bytes(encoded(stripes(255, 0)))
    images = [Source("", f"X[{number}]", "") for number in range(4)]
    found = find_masks([path, None, stripes(0, 255, dtype=int), stripes(0, 1) > 0], images, TWO)
    assert [mask and mask.read(SIZE)[0, -1] for mask in found.of_image] == [0, None, 1, 1]
    with pytest.raises(KSCMError, match=r"masks\[2\]: the mask is 32 x 24"):
        found.of_image[2].read((5, 5))
    for masks, message in ([path], "1 entries for 4"), ([None] * 4, "is None"), (str(tmp_path), "no names"):
        with pytest.raises(SettingsError, match=message):
            find_masks(masks, images, TWO)


PHOTO = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)


def listing(root, photos, masks, folder="train"):
    for names, pixels in (photos, PHOTO), (masks, stripes(0, 255)):
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / name)
    return list(iter_inputs([str(root / folder)]))


def matches(root, images, masks):
    sources = listing(root, [f"train/{name}" for name in images], [f"masks/{name}" for name in masks])
    found = zip(sources, find_masks(str(root / "masks"), sources, TWO).of_image, strict=True)
    return {source.relative: mask.name.removeprefix(f"{root}/masks/") for source, mask in found if mask}


@pytest.mark.parametrize(
    "masks, expected",
    [
        (["a/1.png", "b/1.PNG"], {"a/1.jpg": "a/1.png", "b/1.jpg": "b/1.PNG"}),
        (["a/1.png", "2.png"], {"a/1.jpg": "a/1.png", "b/2.jpg": "2.png"}),
        (["train/a/1.png", "elsewhere/2.png"], {"a/1.jpg": "train/a/1.png", "b/2.jpg": "elsewhere/2.png"}),
        (["train/a/1.png", "test/a/1.png", "test/b/1.png"], {"a/1.jpg": "train/a/1.png"}),
        (["a/masks/1.png", "b/masks/1.png"], {"a/1.jpg": "a/masks/1.png", "b/1.jpg": "b/masks/1.png"}),
        (["2_mask.png", "2_color_mask.png", "2_overlay.png"], {"b/2.jpg": "2_mask.png"}),
        (["SegmentationClass/2.png", "SegmentationObject/2.png"], {"b/2.jpg": "SegmentationClass/2.png"}),
    ],
)
def test_a_mask_is_found_by_path_or_by_a_unique_name(tmp_path, masks, expected):
    assert matches(tmp_path, ["a/1.jpg", "b/1.jpg", "b/2.jpg"], masks) == expected


@pytest.mark.parametrize(
    "image, mask",
    [
        ("x.jpg", "x_label.tif"),
        ("x.jpg", "x-GT.bmp"),
        ("x.jpg", "x.jpg.png"),
        ("x.jpg", "mask_x.png"),
        ("x.jpg", "x_L.png"),
        ("x_mask.jpg", "x_mask.png"),
        ("x_mask.jpg", "x_mask_mask.png"),
        ("x_l.jpg", "x_l_mask.png"),
        ("7_sat.jpg", "7_mask.png"),
        ("img_7.jpg", "mask_7.png"),
        ("ulm_7_leftImg8bit.png", "ulm_7_gtFine_labelIds.png"),
    ],
)
def test_a_mask_may_have_a_customary_word_in_its_name(tmp_path, image, mask):
    assert matches(tmp_path, [image, "other.jpg"], [mask]) == {image: mask}


@pytest.mark.parametrize(
    "masks, message",
    [
        (["1.png"], "both"),
        (["x/2.png", "y/2.png"], "both"),
        (["2_mask.png", "2_label.png"], "both"),
        (["3.png"], "no mask or annotation"),
    ],
)
def test_an_ambiguous_mask_is_an_error(tmp_path, masks, message):
    with pytest.raises(KSCMError, match=message):
        matches(tmp_path, ["a/1.jpg", "b/1.jpg", "b/2.jpg"], masks)


def test_masks_may_lie_in_an_archive(tmp_path):
    images = listing(tmp_path, ["train/x.jpg"], ["masks/x.png"])
    archive = shutil.make_archive(str(tmp_path / "export"), "zip", tmp_path, "masks")
    assert named(find_masks(archive, images, TWO)) == ["forest houses"]


def test_the_masks_of_several_objects_are_joined(tmp_path):
    images = listing(tmp_path, ["train/x.jpg"], ["masks/x_mask.png"])
    Image.fromarray(stripes(255, 0, 0, 0)).save(tmp_path / "masks/x_mask_1.png")
    mask = find_masks(str(tmp_path / "masks"), images, TWO).of_image[0]
    np.testing.assert_array_equal(mask.read(SIZE), stripes(1, 0, 1, 1))


@pytest.mark.parametrize(
    "photos, masks, folder",
    [
        (["a/1.png", "b/1.png"], ["a/1_mask.png", "b/1_mask.png", "b/1_mask_1.png"], ""),
        (["a/1.jpg", "a/2.jpg"], ["a/1.png", "a/2.png"], ""),
        (["a/images/1.png", "b/images/1.png"], ["a/masks/1.png", "b/masks/1.png"], ""),
        (["a/1.png", "b/2.png"], ["gt/1.png", "gt/2.png"], "gt"),
        (["a/1.tif"], ["a/1_label.tif"], "a"),
    ],
)
def test_masks_among_the_images_are_not_images(tmp_path, photos, masks, folder):
    images = listing(tmp_path, photos, masks, "")
    found = find_masks(str(tmp_path / folder), images, TWO)
    assert found.mask_urls == masks_among(images) == {str(tmp_path / name) for name in masks}
    assert [image.relative for image, mask in zip(images, found.of_image, strict=True) if mask] == photos


def test_a_dark_micrograph_beside_its_original_stays(tmp_path):
    cells = np.zeros((64, 64), np.uint16)
    cells[:16, :20] = np.random.default_rng(0).integers(0, 40000, (16, 20))
    Image.fromarray(cells).save(tmp_path / "x.tif")
    Image.fromarray((cells >> 8).astype(np.uint8)).save(tmp_path / "x.png")
    assert masks_among(list(iter_inputs([str(tmp_path)]))) == set()


def test_real_images_that_are_named_like_masks_stay(tmp_path):
    photos = ["ann.jpg", "ann_mask.jpg", "wine.png", "wine_label.png", "masks/ann.png", "b.jpg", "b.png"]
    drawings = ["sign.png", "sign_label.png", "sign.bmp", "lone_mask.png"]
    images = listing(tmp_path, [*photos, "c.png"], [*drawings, "c_label.png"], "")
    assert masks_among(images) == {str(tmp_path / "c_label.png")}
