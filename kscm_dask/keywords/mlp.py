"""A network with one hidden layer, from a block's inputs to the log-probabilities of keywords."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints

_HIDDEN = 256
_BATCH = 256
_EPOCHS = 8
_LEAST_STEPS = 150
_RATE = 3e-3
_DECAY = 0.05
_DROPOUT = 0.2
_NOISE = 0.4  # added to the scaled inputs
_NOISE_ROWS = 2048  # noise and dropout are drawn once and then sliced: fresh draws cost more than a step
_HINTED = _BATCH // 4


@dataclass(frozen=True)
class Network:
    """The weights of a network whose logits are max(0, x · hidden + hidden_bias) · output + output_bias."""

    hidden: Floats  # (inputs, units)
    hidden_bias: Floats  # (units,)
    output: Floats  # (units, keywords)
    output_bias: Floats  # (keywords,)


def logits(network: Network, inputs: Floats) -> Floats:
    """Run the network: (blocks, inputs) -> (blocks, keywords)."""
    return _units(network, inputs) @ network.output + network.output_bias


def fit_network(
    inputs: Floats, targets: Floats, classes: Ints, hints: Floats, random: np.random.Generator
) -> Network:
    """Train a network by AdamW on cross-entropy. A row of `targets` is each keyword's share of a block.

    A quarter of each batch has its class's row of `hints` added to the logits, so that the network
    spends more on the keywords that the class cannot tell apart.
    """
    mean, scale = _scaling(inputs)
    dims, keywords = inputs.shape[1], targets.shape[1]
    start = random.standard_normal((dims, _HIDDEN), np.float32) / dims**0.5
    parameters = [start, *(np.zeros(shape, np.float32) for shape in (_HIDDEN, (_HIDDEN, keywords), keywords))]
    network = Network(*parameters)
    moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]
    noise = _NOISE * random.standard_normal((_NOISE_ROWS + _BATCH, dims), np.float32) - mean * scale
    kept = (random.random((_NOISE_ROWS + _BATCH, _HIDDEN)) > _DROPOUT) / np.float32(1 - _DROPOUT)
    steps = max(_LEAST_STEPS, _EPOCHS * len(inputs) // _BATCH)
    for step in range(1, steps + 1):
        batch = random.integers(len(inputs), size=_BATCH)
        noise_row, kept_row = random.integers(_NOISE_ROWS, size=2)
        offsets = np.zeros((_BATCH, keywords), np.float32)
        offsets[:_HINTED] = hints[classes[batch[:_HINTED]]]
        noisy = inputs[batch] * scale + noise[noise_row:][:_BATCH]
        slopes = gradients(network, noisy, targets[batch], offsets, kept[kept_row:][:_BATCH])
        rate = _RATE * min(step / 50, 1) * (1 - step / (steps + 1))
        for array, slope, (first, second) in zip(parameters, slopes, moments, strict=True):
            first += 0.1 * (slope - first)
            second += 0.01 * (slope * slope - second)
            array *= 1 - rate * _DECAY
            array -= rate * (1 - 0.99**step) ** 0.5 * first / (np.sqrt(second) + 1e-8)
    hidden = scale[:, None] * network.hidden  # the scaling moves into the first layer
    return Network(hidden, network.hidden_bias - mean @ hidden, network.output, network.output_bias)


def gradients(
    network: Network, inputs: Floats, targets: Floats, offsets: Floats, kept: Floats
) -> list[Floats]:
    """Return the gradient of the cross-entropy per labelled pixel, for each field of the network.

    `kept` multiplies the hidden units, for dropout.
    """
    units = _units(network, inputs) * kept
    scores = units @ network.output + network.output_bias + offsets
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
    labelled = targets.sum(axis=1, keepdims=True)
    errors = (odds * (labelled / odds.sum(axis=1, keepdims=True)) - targets) / labelled.sum()
    unit_errors = (errors @ network.output.T) * kept * (units > 0)
    return [inputs.T @ unit_errors, unit_errors.sum(axis=0), units.T @ errors, errors.sum(axis=0)]


def _units(network: Network, inputs: Floats) -> Floats:
    return np.maximum(inputs @ network.hidden + network.hidden_bias, 0)


def _scaling(inputs: Floats) -> tuple[Floats, Floats]:
    """Return the inputs' mean, and scales that take them halfway to whitening at a mean variance of 1.

    Minor components then count, but less than major ones.
    """
    sample = inputs[:: max(1, len(inputs) // 10_000)]
    deviation = sample.std(axis=0) + 1e-3
    return sample.mean(axis=0), 1 / np.sqrt(deviation * deviation.mean())
