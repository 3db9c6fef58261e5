"""Estimate the energy of detector pulses: remove the baseline, undo the decay, and take a trapezoid's height."""

import numpy as np
from scipy.signal import lfilter

from gufunc import guvectorize

BASELINE_SAMPLES, DECAY_SAMPLES, RISE, FLAT = 200, 400.0, 100, 40


def pole_zero(pulse, decay, out):
    """Turn an exponential tail into a flat step."""
    total = 0.0
    for i in range(len(pulse)):
        out[i] = pulse[i] + (1 - decay) * total
        total += pulse[i]


def delayed(signal, i, delay):
    return signal[i - delay] if i >= delay else 0.0


def trapezoid(step, out):
    total = 0.0
    for i in range(len(step)):
        total += step[i] - delayed(step, i, RISE) - delayed(step, i, RISE + FLAT) + delayed(step, i, 2 * RISE + FLAT)
        out[i] = total / RISE


@guvectorize(["void(float32[:], float64, float32[:], float32[:])"], "(n),()->(n),()")
def filter_chain(waveform, decay, shaped, energy):
    if np.isnan(waveform).any():
        shaped[:] = np.nan
        energy[0] = np.nan
        return
    step = np.empty(len(waveform))
    pole_zero(waveform - waveform[:BASELINE_SAMPLES].mean(), decay, step)
    trapezoid(step, shaped)
    energy[0] = shaped.max()


def pulses(count=500, samples=1024):
    rng = np.random.default_rng(0)
    heights = rng.uniform(100, 3000, count)
    age = np.arange(samples) - rng.integers(300, 400, (count, 1))
    signal = heights[:, None] * np.exp(-age / DECAY_SAMPLES) * (age >= 0)
    waveforms = (1500 + signal + rng.normal(0, 4, signal.shape)).astype(np.float32)
    waveforms[7, 600] = np.nan  # a sample lost in transmission
    return waveforms, heights


def with_scipy(waveforms, decay):
    pulse = waveforms - waveforms[:, :BASELINE_SAMPLES].mean(-1, np.float64, keepdims=True)
    taps = np.r_[np.ones(RISE), np.zeros(FLAT), -np.ones(RISE)] / RISE
    return lfilter(taps, 1, lfilter([1, -decay], [1, -1], pulse)).max(-1)


def main(to_device=np.asarray, to_host=np.asarray):
    """Pass `cupy.asarray` and `cupy.asnumpy` to keep the work on a GPU."""
    (waveforms, heights), decay = pulses(), np.exp(-1 / DECAY_SAMPLES)
    _, energies = map(to_host, filter_chain(to_device(waveforms), decay))
    np.testing.assert_allclose(energies, with_scipy(waveforms, decay), rtol=1e-4)
    print(
        f"The energies of {len(heights)} pulses scatter by {np.nanstd(energies - heights):.2f} counts; matches SciPy."
    )


if __name__ == "__main__":
    main()
