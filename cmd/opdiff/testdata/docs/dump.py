"""Writes the dumps that the docs speak of: a layer whose output stops after 64 tokens."""

from pathlib import Path

import numpy as np
import torch

torch.manual_seed(0)
q, k = torch.nn.functional.normalize(torch.randn(2, 1, 100, 4, 16), dim=-1)
v, beta, g = torch.randn(1, 100, 4, 16), torch.rand(1, 100, 4), torch.rand(1, 100, 4) * -0.05
h0 = torch.randn(1, 4, 16, 16)
state, o = h0[0].clone(), torch.zeros_like(v)
for t in range(64):
    state *= g[0, t, :, None, None].exp()
    correction = beta[0, t, :, None] * (v[0, t] - (k[0, t, :, None] @ state)[:, 0])
    state += k[0, t, :, :, None] * correction[:, None]
    o[0, t] = (q[0, t, :, None] @ state)[:, 0] / 4

tensors = {"q": q, "k": k, "v": v, "g": g, "beta": beta, "h0": h0, "o": o}
torch.save(tensors, "layer3.pt")
for name, tensor in tensors.items():
    np.save(name, tensor.numpy())

Path("dump").mkdir()
x, y = torch.randn(2, 300).half().numpy()
for name, array in {"x.bin": x, "y.bin": y, "out.dat": x + y}.items():
    array.tofile(Path("dump", name))
