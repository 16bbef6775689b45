"""Taking a model file apart, changing it, and using a loaded model in every way."""

import base64
import json
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

from kscm_dask.divergence.space import WorkingImage
from kscm_dask.features.cues import describe
from kscm_dask.images.framing import open_frame
from kscm_dask.keywords.predict import block_posteriors
from kscm_storage.model_file import json_digest

FROZEN = Path(__file__).parent / "models" / "format-2"
ANSWERS = json.loads((FROZEN / "answers.json").read_text())
VARIANTS = {name: FROZEN / name / ("gallery.kscm" if name.endswith(".zarr") else "") for name in ANSWERS}


@cache
def pictures(framing):
    files = sorted((FROZEN.parent / "pictures").glob("*.png"))
    return [WorkingImage(open_frame(file.read_bytes(), framing).working(framing.side), {}) for file in files]


def outputs(model, images):
    """Run all that the model can do, and list the resulting arrays."""
    found, classifier = [], model.classifier
    if gallery := classifier.stored():
        signatures, _ = gallery.sign(images)
        found += [signatures.own, gallery.divergences(signatures)]  # a NaN gives a divergence of 0
    if model.classes:
        answers = classifier.predict(images)
        found += [each for each in answers if each is not None]
    if len(model.classes) != 1:
        found.append(classifier.regions(images[0]))
    if keywords := model.keywords:
        grids = describe(images[0].pixels, keywords.cues)
        found.append(block_posteriors(keywords.annotator, grids, answers.probabilities[0], (6, 6)))
    json.dumps(model.describe(), allow_nan=False)
    return found


class Parts:
    """A model file's members, and its root attributes as JSON values."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.group = json.loads(self.members.pop("zarr.json"))
        self.attributes = self.group["attributes"]
        self.model = self.attributes["model"]

    def write(self, path, sign=True):
        if sign and "digest" in self.attributes:
            self.attributes["digest"] = json_digest(self.model)
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in {"zarr.json": json.dumps(self.group), **self.members}.items():
                archive.writestr(name, content)
        return str(path)

    def place(self, path):
        """Find the holder and the key of a path such as `trees.classes.0`."""
        *steps, key = (int(step) if step.isdigit() else step for step in path.split("."))
        holder = self.model
        for step in steps:
            holder = holder[step]
        return holder, key

    def change(self, path, change):
        """Replace a value by `change(value)`. An array is passed as such, and comes back inline."""
        holder, key = self.place(path)
        value = holder[key]
        value = change(self.array(value) if is_array(value) else value)
        if isinstance(value, np.ndarray):
            text = base64.b64encode(value.tobytes()).decode()
            value = {"dtype": value.dtype.str, "shape": list(value.shape), "base64": text}
        holder[key] = value

    def array(self, about):
        if "base64" in about:
            data = base64.b64decode(about["base64"])
        else:
            data = self.members[f"{about['array']}/c" + "/0" * len(about["shape"])]
        return np.frombuffer(data, about["dtype"]).reshape(about["shape"]).copy()


def is_array(value):
    return isinstance(value, dict) and "dtype" in value


def paths(value, path=""):
    """List the path of every value, and whether it is an array. A long list gives its first entries."""
    if path:
        yield path[1:], is_array(value)
    if isinstance(value, dict | list) and not is_array(value):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value[:2]):
            yield from paths(each, f"{path}.{key}")


def _one_value(number):
    def edit(array, random):
        if array.size:
            with np.errstate(all="ignore"):
                array.flat[random.integers(array.size)] = np.float64(number).astype(array.dtype)
        return array

    return edit


def _times(factor):
    def edit(array, random):
        with np.errstate(all="ignore"):
            return (array * np.float64(factor)).astype(array.dtype)

    return edit


def _resized(by):
    def edit(array, random):
        axis = random.integers(array.ndim)
        length = array.shape[axis]
        return array.take(np.arange(length + by if length else 0), axis, mode="wrap")

    return edit


ARRAY_EDITS = [
    *map(_one_value, [np.nan, np.inf, -np.inf, 0, -1, 1e-30, 900, -9e8, 9e8, 9e14, -9e14, 1e30]),
    *map(_times, [0, -1, 1e-6, 1e2, 1e8, 1e13]),
    *map(_resized, [-1, -1, 1]),
    lambda array, random: array[:0],
    lambda array, random: array.T,
    lambda array, random: array[::-1],
    lambda array, random: array[None],
    lambda array, random: array.ravel(),
    lambda array, random: np.nan_to_num(array).astype(random.choice(["i1", "i4", "i8", "f2", "f4", "f8"])),
]
VALUES = [
    None,
    True,
    "",
    "lbp",
    [],
    {},
    0,
    -1,
    1,
    3,
    10**6,
    10**30,
    0.5,
    1e-300,
    9e8,
    9e14,
    1e300,
    np.nan,
    np.inf,
]


def edit_at_random(parts, random):
    """Make one edit, and return its description."""

    def pick(options):
        return options[random.integers(len(options))]

    places = list(paths(parts.model))
    arrays, others = ([path for path, found in places if found == wanted] for wanted in (True, False))
    kind = pick(["array"] * 6 + ["value"] * 3 + ["drop", "swap", "list", "shape", "member"])
    if kind == "member" and parts.members:
        first, second = pick(list(parts.members)), pick(list(parts.members))
        parts.members[first], parts.members[second] = parts.members[second], parts.members[first]
        if random.random() < 0.5:
            del parts.members[first]
        return f"members {first} and {second}"
    path = pick({"value": others, "list": others, "drop": arrays + others}.get(kind, arrays))
    holder, key = parts.place(path)
    if kind == "drop":
        del holder[key]
    elif kind == "swap":
        other, other_key = parts.place(pick(arrays))
        holder[key], other[other_key] = other[other_key], holder[key]
    elif kind == "shape":
        holder[key]["shape"][0] = pick([-1, 10**12, 10**30])
    elif kind == "list" and isinstance(entries := holder[key], list):
        holder[key] = pick([entries[::-1], entries * 2, entries[1:]])
    elif path in arrays:
        parts.change(path, lambda array: pick(ARRAY_EDITS)(array, random))
    else:
        holder[key] = pick(VALUES)
    return f"{kind} at {path}"
