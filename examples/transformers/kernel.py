"""Serve the pure-PyTorch gated delta rule of transformers' Qwen3-Next to opdiff.

opdiff check -- python examples/transformers/kernel.py chunked
"""

from __future__ import annotations

import argparse
import functools
import inspect
import math
import sys
from collections.abc import Callable
from pathlib import Path

import torch

# This folder must stay without an __init__.py, or it could shadow the real package.
from transformers.models.qwen3_next import modeling_qwen3_next

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
from opdiff_adapter import serve

# Unwrapped, because the decorator would hand the call to FLA wherever that is installed.
RULES = {
    "chunked": inspect.unwrap(modeling_qwen3_next.torch_chunk_gated_delta_rule),
    "recurrent": inspect.unwrap(modeling_qwen3_next.torch_recurrent_gated_delta_rule),
}
MAX_BATCH = 16  # bounds memory, as the chunked rule pads every sequence to 64 tokens


def kernel(
    rule: Callable[..., tuple[torch.Tensor, torch.Tensor]],
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    beta: torch.Tensor | None,
    g: torch.Tensor | None,
    initial_state: torch.Tensor | None,
    actual_seq_lengths: torch.Tensor,
    scale: float,
    l2norm: bool,
) -> tuple[torch.Tensor, torch.Tensor]:
    (tokens, hv, dv), (_, hqk, dk) = value.shape, key.shape
    # The rule computes in float32 and rounds its output to the query's type. A float32
    # query defers that rounding until the scale has been corrected.
    query = query.float().repeat_interleave(hv // hqk, dim=1)
    key = key.repeat_interleave(hv // hqk, dim=1)
    beta = torch.ones(tokens, hv) if beta is None else beta
    g = torch.zeros(tokens, hv) if g is None else g

    lengths = actual_seq_lengths.long()
    starts = lengths.cumsum(0) - lengths
    out = torch.empty(tokens, hv, dv)
    final_state = torch.empty(len(lengths), hv, dv, dk)
    for length in lengths.unique().tolist():
        for batch in torch.where(lengths == length)[0].split(MAX_BATCH):
            rows = starts[batch, None] + torch.arange(length)
            out[rows], state = rule(
                query[rows],
                key[rows],
                value[rows],
                g=g[rows],
                beta=beta[rows],
                initial_state=None if initial_state is None else initial_state[batch].mT,
                output_final_state=True,
                use_qk_l2norm_in_kernel=l2norm,
            )
            final_state[batch] = state.mT
    # The rule always scales by Dk^-0.5. Correcting that in float64 leaves one rounding,
    # the adapter's.
    return out.double() * (scale * math.sqrt(dk)), final_state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rule", choices=RULES)
    parser.add_argument("--features", default="", help="more to declare, such as g_inf,no_g")
    args = parser.parse_args()

    torch.set_num_threads(1)
    serve(
        functools.partial(kernel, RULES[args.rule]),
        op="gated_delta_rule",
        name=f"transformers-{args.rule}",
        dtypes=["f32", "f16", "bf16"],
        state_dtype="f32",
        precision="f32",
        rounds_state="token" if args.rule == "recurrent" else "chunk",
        features=["no_initial_state", "empty_seq", "beta2", "l2norm", args.features],
        tensors="torch",
    )


if __name__ == "__main__":
    main()
