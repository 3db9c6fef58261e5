"""Find the strongest frequency of each of many noisy recordings, from its power spectrum."""

import numpy as np

from gufunc import guvectorize

RATE = 8000.0  # samples in a second


@guvectorize("(n)->(n//2+1)")
def power_spectrum(signal, power):
    spectrum = np.fft.rfft(signal * np.hanning(len(signal)))
    power[:] = spectrum.real**2 + spectrum.imag**2


def in_numpy(signals):
    spectra = np.fft.rfft(signals * np.hanning(signals.shape[-1]))
    return spectra.real**2 + spectra.imag**2


def recordings(count, length):
    """The frequency of each tone, and the tones under noise that is as strong as they are."""
    rng = np.random.default_rng(0)
    tones = rng.uniform(100, 3900, count)
    return tones, np.sin(2 * np.pi * tones[:, None] * np.arange(length) / RATE) + rng.normal(size=(count, length))


def main(to_device=np.asarray, to_host=np.asarray):
    """Pass `cupy.asarray` and `cupy.asnumpy` to keep the work on a GPU."""
    tones, signals = recordings(200, 1024)

    power = to_host(power_spectrum(to_device(signals)))

    np.testing.assert_allclose(power, in_numpy(signals), atol=1e-8)
    found = np.fft.rfftfreq(signals.shape[-1], 1 / RATE)[power.argmax(axis=1)]
    print(f"{len(tones)} tones were found to within {abs(found - tones).max():.1f} Hz; the power matches NumPy.")


if __name__ == "__main__":
    main()
