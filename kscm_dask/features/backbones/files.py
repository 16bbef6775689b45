"""Finding a backbone's files on the Hugging Face hub or in a folder, and hashing them."""

import hashlib
import importlib.util
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kscm_dask.errors import KSCMError

ONNX_PACKAGES = ("huggingface-hub", "onnx", "onnxruntime", "safetensors")  # to fetch, build and run a graph
_DAY = 86_400  # seconds


def require_packages(name: str, packages: Sequence[str]) -> None:
    """Say what to install, unless all these packages are here. None of them is imported."""
    if missing := [each for each in packages if importlib.util.find_spec(each.replace("-", "_")) is None]:
        raise KSCMError(
            f"the backbone {name} needs packages that are not installed: pip install {' '.join(missing)}"
        )


def find_folder(
    name: str, needed: Sequence[str], patterns: Sequence[str], revision: str | None = None
) -> Path:
    """Return the folder of that name, or else the hub's copy of the repository of that name.

    The hub is not asked if its cache has every `needed` file. Otherwise it is asked for all files
    that match `patterns`.
    """
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import constants, model_info, snapshot_download, try_to_load_from_cache

    # Behind a mirror this wait may be set to decades, which overflows the timer of the hub's client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY)
    try:
        cached = [try_to_load_from_cache(name, each, revision=revision) for each in needed]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        if revision:  # fails at once without a network, where a pinned download would retry aloud for 20 s
            model_info(name, revision=revision)
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # the hub's client raises many kinds
        raise KSCMError(
            f"the backbone {name} is no folder, and the Hugging Face hub did not serve it "
            f"({type(error).__name__}); check the name and the network, or download "
            f"{', '.join(needed)} elsewhere and pass the folder as `backbone`"
        ) from None


def sha256(files: Iterable[Path]) -> str:
    """Hash the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in files:
        try:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        except OSError as error:
            raise KSCMError(f"cannot read {path}: {error.strerror}") from error
    return digest.hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object. A missing file reads as an empty one."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise KSCMError(f"cannot read {path}: {error}") from error
    if not isinstance(content, dict):
        raise KSCMError(f"cannot read {path}: it holds no JSON object")
    return content


def first_line(error: Exception) -> str:
    """Shorten another library's message to one line."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
