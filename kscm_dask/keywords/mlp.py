"""A network with one hidden layer, from a block's inputs to the log-probabilities of keywords."""

from dataclasses import dataclass, replace

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints

_BATCH = 256
_LEAST_STEPS = 150
_NOISE_ROWS = 2048  # noise and dropout are drawn once and then sliced: fresh draws cost more than a step
_HINTED = _BATCH // 4
_RARE = 0.2  # odds against the commonest keyword


@dataclass(frozen=True)
class Training:
    """The size of a network, and how it is kept from learning its examples by heart."""

    units: int
    epochs: int
    dropout: float
    noise: float  # added to the scaled inputs
    whitening: float  # 1 gives all inputs one variance; with less, minor components count less
    rate: float = 3e-3
    decay: float = 0.05
    most_weight: float = 1.0  # of a rare keyword's pixels, against the commonest one's
    most_steps: int = 10_000


ON_WHOLE_PICTURES = Training(units=256, epochs=8, dropout=0.2, noise=0.4, whitening=0.5, decay=0.6)
ON_OWN_PIXELS = Training(
    units=128, epochs=4, dropout=0.1, noise=0.35, whitening=1.0, rate=5e-3, decay=0.4, most_weight=4.0
)
OF_A_DRAFT = replace(ON_OWN_PIXELS, units=64, epochs=2)
OF_A_TEACHER = replace(ON_OWN_PIXELS, epochs=30, dropout=0.2, noise=0.45, most_steps=3000)
ON_FEW_PIXELS = Training(units=128, epochs=12, dropout=0.2, noise=0.45, whitening=1.0)


@dataclass(frozen=True)
class Network:
    """The weights of a network whose logits are max(0, x · hidden + hidden_bias) · output + output_bias."""

    hidden: Floats  # (inputs, units)
    hidden_bias: Floats  # (units,)
    output: Floats  # (units, keywords)
    output_bias: Floats  # (keywords,)


def logits(network: Network, inputs: Floats) -> Floats:
    """Run the network: (blocks, inputs) -> (blocks, keywords), or likewise on a grid of blocks."""
    if inputs.ndim == 3:  # a row's hidden units stay in the processor's cache
        return np.array([logits(network, row) for row in inputs])
    return _units(network, inputs) @ network.output + network.output_bias


def fit_network(
    inputs: Floats,
    targets: Floats,
    classes: Ints,
    hints: Floats,
    random: np.random.Generator,
    training: Training,
) -> Network:
    """Train a network by AdamW on cross-entropy. A row of `targets` is each keyword's share of a block.

    A quarter of each batch has its class's row of `hints` added to the logits, so that the network
    spends more on the keywords that the class cannot tell apart.
    """
    mean, scale = _scaling(inputs, training.whitening)
    dims, units, keywords = inputs.shape[1], training.units, targets.shape[1]
    totals = targets.sum(axis=0) + 1
    weights = np.minimum(np.sqrt(totals.max() / totals), np.float32(training.most_weight))
    start = random.standard_normal((dims, units), np.float32) / dims**0.5
    # A rare keyword starts at its odds. Otherwise all units first learn to vote against it for good.
    odds = totals * weights / (totals * weights).max()
    prior = np.log(np.where(odds < _RARE, odds, 1), dtype=np.float32)
    parameters = [start, np.zeros(units, np.float32), np.zeros((units, keywords), np.float32), prior]
    network = Network(*parameters)
    moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]
    noise = training.noise * random.standard_normal((_NOISE_ROWS + _BATCH, dims), np.float32) - mean * scale
    kept = (random.random((_NOISE_ROWS + _BATCH, units)) > training.dropout) / np.float32(
        1 - training.dropout
    )
    steps = min(max(_LEAST_STEPS, training.epochs * len(inputs) // _BATCH), training.most_steps)
    for step in range(1, steps + 1):
        batch = random.integers(len(inputs), size=_BATCH)
        noise_row, kept_row = random.integers(_NOISE_ROWS, size=2)
        offsets = np.zeros((_BATCH, keywords), np.float32)
        offsets[:_HINTED] = hints[classes[batch[:_HINTED]]]
        noisy = inputs[batch] * scale + noise[noise_row:][:_BATCH]
        slopes = gradients(network, noisy, targets[batch] * weights, offsets, kept[kept_row:][:_BATCH])
        rate = training.rate * min(step / 50, 1) * (1 - step / (steps + 1))
        for array, slope, (first, second) in zip(parameters, slopes, moments, strict=True):
            first += 0.1 * (slope - first)
            second += 0.01 * (slope * slope - second)
            array *= 1 - rate * training.decay
            array -= rate * (1 - 0.99**step) ** 0.5 * first / (np.sqrt(second) + 1e-8)
    hidden = scale[:, None] * network.hidden  # the scaling moves into the first layer
    output_bias = network.output_bias - np.log(weights)  # or rare keywords would seem commoner than they are
    return Network(hidden, network.hidden_bias - mean @ hidden, network.output, output_bias)


def blend(network: Network, other: Network, places: list[int], weight: float) -> Network:
    """Make one network of two, whose logits are a weighted mean. The other sees the inputs at `places`."""
    widened = np.zeros((len(network.hidden), other.hidden.shape[1]), np.float32)
    widened[places] = other.hidden
    return Network(
        np.hstack([network.hidden, widened]),
        np.hstack([network.hidden_bias, other.hidden_bias]),
        np.vstack([(1 - weight) * network.output, weight * other.output]),
        (1 - weight) * network.output_bias + weight * other.output_bias,
    )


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
    units = inputs @ network.hidden
    units += network.hidden_bias
    return np.maximum(units, 0, out=units)


def _scaling(inputs: Floats, whitening: float) -> tuple[Floats, Floats]:
    """Return the inputs' mean, and scales that take them part of the way to a variance of 1 each."""
    sample = inputs[:: max(1, len(inputs) // 10_000)].astype(np.float64)
    deviation = sample.std(axis=0) + 1e-3
    scale = deviation**-whitening * deviation.mean() ** (whitening - 1)
    return sample.mean(axis=0).astype(np.float32), scale.astype(np.float32)
