"""Feeding one GPU from many threads, whose images go through the network together."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.features.backbones.records import Inputs, Network

LARGEST_BATCH = 128  # images in the GPU's memory at once


class _Call(NamedTuple):
    inputs: Inputs
    outputs: Future[dict[str, Floats]]


class PooledNetwork(Network):
    """Joins the calls that arrive while the network is busy into its next batch.

    Each thread prepares its own images. The first to find the network free runs those of all that wait.
    """

    def __init__(self, network: Network) -> None:
        self.network, self.cues = network, network.cues
        self._changed = threading.Condition()
        self.waiting: list[_Call] = []
        self._busy = False

    def prepare(self, images: Sequence[Pixels]) -> Inputs:
        return self.network.prepare(images)

    def run(self, inputs: Inputs) -> dict[str, Floats]:
        own = _Call(inputs, Future())
        with self._changed:
            self.waiting.append(own)
            self._changed.wait_for(lambda: own.outputs.done() or not self._busy)
            if own.outputs.done():
                return own.outputs.result()
            calls, self.waiting, self._busy = self.waiting, [], True
        try:
            for call, outputs in zip(calls, self._run_together(calls), strict=True):
                call.outputs.set_result(outputs)
        except BaseException as error:  # even after an interrupt, no other thread may be left waiting
            for call in calls:
                if not call.outputs.done():
                    call.outputs.set_exception(error)
            raise
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
        return own.outputs.result()

    def _run_together(self, calls: list[_Call]) -> list[dict[str, Floats]]:
        inputs = np.concatenate([call.inputs for call in calls])
        parts = [
            self.network.run(batch) for batch in np.array_split(inputs, -(-len(inputs) // LARGEST_BATCH))
        ]
        ends = np.cumsum([len(call.inputs) for call in calls[:-1]], dtype=np.int64)
        grids = {cue: np.split(np.concatenate([part[cue] for part in parts]), ends) for cue in self.cues}
        return [{cue: grids[cue][index] for cue in self.cues} for index in range(len(calls))]
