"""Write formats.txt: the value of every code of the OCP formats, by ml_dtypes."""

from pathlib import Path

import ml_dtypes
import numpy as np

FORMATS = {
    "fp8_e4m3": (ml_dtypes.float8_e4m3fn, 256),
    "fp8_e5m2": (ml_dtypes.float8_e5m2, 256),
    "fp4_e2m1": (ml_dtypes.float4_e2m1fn, 16),
    "e8m0": (ml_dtypes.float8_e8m0fnu, 256),
}

with Path(__file__).with_name("formats.txt").open("w") as file:
    for name, (dtype, count) in FORMATS.items():
        values = np.arange(count, dtype=np.uint8).view(dtype).astype(np.float32)
        print(name, *values, file=file)
