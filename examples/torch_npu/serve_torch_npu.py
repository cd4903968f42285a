"""Serve torch_npu's gated delta rules to opdiff. UNTESTED ON A DEVICE.

The calls and the declaration follow public call sites, and have only run against a mock.

opdiff check -- python examples/torch_npu/serve_torch_npu.py chunked
"""

from __future__ import annotations

import argparse
from typing import Any

import torch
import torch_npu
from opdiff_adapter import serve


# Both operators have opdiff's layout and argument names, so nothing is converted.
def chunked(query: Any, key: Any, value: Any, gk: None, l2norm: bool, **inputs: Any) -> object:
    del gk, l2norm  # which it does not take, and so does not declare
    return torch_npu.npu_chunk_gated_delta_rule(query, key, value, **inputs)


def recurrent(query: Any, key: Any, value: Any, state: Any, **inputs: Any) -> object:
    if args.leading_zero:
        lengths = inputs["actual_seq_lengths"]
        inputs["actual_seq_lengths"] = torch.cat([lengths.new_zeros(1), lengths])
    return torch_npu.npu_recurrent_gated_delta_rule(query, key, value, state, **inputs), state


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rule", choices=["chunked", "recurrent"])
    parser.add_argument("--device", default="npu")
    parser.add_argument(
        "--leading-zero",
        action="store_true",
        help="for custom recurrent operators whose first length counts skipped tokens",
    )
    args = parser.parse_args()

    decodes = args.rule == "recurrent"
    serve(
        recurrent if decodes else chunked,
        op="recurrent_gated_delta_rule" if decodes else "gated_delta_rule",
        name=f"torch_npu-{args.rule}",
        dtypes="bf16",
        rounds_state="token" if decodes else "chunk",
        domain=["dk==128,dv==128", "len<=8" if decodes else ""],
        features=["no_g", "accepted" if decodes else ""],
        tensors="torch",
        device=args.device,
    )
