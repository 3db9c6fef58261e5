"""The longest dry spell at each place on a map, from an xarray of daily rain that Dask holds in chunks."""

import dask.array as da
import numpy as np
import xarray as xr

from gufunc import guvectorize


@guvectorize("(n),()->()")
def longest_dry_spell(rain, threshold, days):
    spell = longest = 0
    for amount in rain:
        spell = spell + 1 if amount < threshold else 0
        longest = max(longest, spell)
    days[0] = longest


def main():
    values = da.random.default_rng(0).exponential(2.0, (365, 90, 180), chunks=(-1, 45, 60))
    rain = xr.DataArray(values, {"lat": np.arange(-89, 90, 2), "lon": np.arange(0, 360, 2)}, ("time", "lat", "lon"))
    spells = longest_dry_spell(rain, 1.0, axis="time").compute()

    dry = rain.values < 1.0
    so_far = dry.cumsum(0)
    np.testing.assert_array_equal(spells, (so_far - np.maximum.accumulate(np.where(dry, 0, so_far))).max(0))
    print(f"The longest dry spell on the equator lasted {spells.sel(lat=1).max().item()} days; matches NumPy.")


if __name__ == "__main__":
    main()
