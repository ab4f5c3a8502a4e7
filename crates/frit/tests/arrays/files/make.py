"""Writes, with NumPy, the files beside this script that npy.rs and npz.rs read."""

from pathlib import Path

import numpy as np

integers = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]
counted = np.arange(24).reshape(2, 3, 4)
arrays = {code: np.array([0, 1, -2]).astype(code) for code in ["b1", "f2", "f4", "f8", "c8", *integers]} | {
    "c_order": counted.astype("<i2"),
    "fortran_order": np.asfortranarray(counted, "<i2"),
    "big_endian_i2": counted.astype(">i2"),
    "big_endian_fortran_f8": np.asfortranarray(counted, ">f8"),
    "big_endian_c16": np.array([1 + 2j, -3j], ">c16"),
    "no_axes": np.array(2.5, "<f4"),
    "empty": np.zeros((3, 0), "<f4"),
    "objects": np.array([None]),
    "records": np.zeros(1, [("x", "<f4"), ("y", "<i4")]),
    "strings": np.array(["frit"]),
}
for name, array in arrays.items():
    np.save(Path(__file__).with_name(f"{name}.npy"), array)
for version in (2, 3):
    with Path(__file__).with_name(f"version_{version}.npy").open("wb") as file:
        np.lib.format.write_array(file, arrays["c_order"], (version, 0))

members = {"counted": arrays["fortran_order"], "größe": arrays["no_axes"]}
np.savez(Path(__file__).with_name("stored.npz"), allow_pickle=False, **members)
np.savez_compressed(Path(__file__).with_name("compressed.npz"), allow_pickle=False, **members)
np.savez(Path(__file__).with_name("objects.npz"), fine=counted, things=arrays["objects"])
