"""The weights at which tuning starts when some cues are a pretrained network's."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from kscm_dask.divergence.encoder import Encoder
from kscm_dask.divergence.interface import Term

SHARE = 2.0  # of all the network's terms together, and of all built-in ones; a user's cue weighs 1


class _Weights(NamedTuple):
    """The relative weights of a feature map's three terms, and of an output that is one vector."""

    mixture: float
    layout: float
    joint: float
    vector: float


_ALONE = _Weights(0.4, 0.02, 1.0, 0.8)
_BESIDE_BUILT_IN = _Weights(0.4, 0.02, 1.5, 0.35)
_TEXTURE = 0.4  # of another vector's weight; more helps photos of a theme, but costs objects


def starting_weights(terms: Sequence[Term], encoder: Encoder, network_cues: Collection[str]) -> list[float]:
    """Give each term's weight. The network and the built-in cues get equal shares."""
    groups = [reference.group for reference in encoder.references]
    built_in = {title for group in groups if group.built_in for title in (*group.cues, "layout", "joint")}
    table = _BESIDE_BUILT_IN if built_in else _ALONE
    network = {each.cue: table.vector for each in encoder.summaries if each.cue in network_cues}
    if "texture" in network:
        network["texture"] *= _TEXTURE
    for group in groups:
        if (cue := group.cues[0]) in network_cues:
            network |= {cue: table.mixture, group.title("layout"): table.layout}
            network[group.title("joint")] = table.joint
    weights = {term.title: term.weight for term in terms}
    if network and network.keys() <= weights.keys():  # the bound has no such terms
        for part in (network, {title: weights[title] for title in built_in}):
            total = math.fsum(part.values())
            weights |= {title: SHARE * weight / total for title, weight in part.items()}
    return list(weights.values())
