"""Pretrained networks (backbones), whose feature maps serve as cues.

`identify` turns what the user typed into a `Backbone`, which a model file stores. `require` finds the same
weights again for a later run, and `load_network` makes them ready to run. There are three kinds:
`transformers_folder`, `mobilenet` and `onnx_file`. Their libraries are imported only when needed.
"""

from kscm_dask.features.backbones.loading import identify, load_network, require
from kscm_dask.features.backbones.mobilenet import NAME as MOBILENET
from kscm_dask.features.backbones.records import Backbone, Network
from kscm_dask.features.backbones.sides import fit_side

__all__ = ["MOBILENET", "Backbone", "Network", "fit_side", "identify", "load_network", "require"]
