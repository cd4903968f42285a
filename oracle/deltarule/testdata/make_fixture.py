"""Write the transformers_*.safetensors fixtures beside this file.

They pin the oracle to an implementation that other people wrote, so this script shares
no code with the Python adapter or the examples. It needs torch, transformers and safetensors.
"""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import save_file
from transformers.models.qwen3_next import modeling_qwen3_next

# The decorator would hand the call to FLA wherever that is installed.
recurrent = inspect.unwrap(modeling_qwen3_next.torch_recurrent_gated_delta_rule)


@dataclass(frozen=True)
class Fixture:
    name: str
    lengths: tuple[int, ...]
    hqk: int
    hv: int
    dk: int
    dv: int
    scale: float | None = None
    has_state: bool = True
    l2norm: bool = False
    max_beta: float = 1.0
    reset_token: int | None = None


FIXTURES = (
    Fixture("ragged_grouped", (5, 1, 12), hqk=2, hv=6, dk=8, dv=5),
    Fixture("no_state_scaled", (67, 3), hqk=1, hv=2, dk=4, dv=7, scale=1.75, has_state=False),
    Fixture("l2norm_beta2", (9, 4), hqk=2, hv=4, dk=6, dv=6, scale=0.3, l2norm=True, max_beta=2),
    Fixture("gate_inf", (7, 2), hqk=1, hv=2, dk=5, dv=3, reset_token=3),
)


def make_inputs(fixture: Fixture, seed: int) -> dict[str, torch.Tensor]:
    rng = np.random.default_rng(seed)
    tokens = sum(fixture.lengths)
    arrays = {
        "query": rng.normal(size=(tokens, fixture.hqk, fixture.dk)),
        "key": rng.normal(size=(tokens, fixture.hqk, fixture.dk)),
        "value": rng.normal(size=(tokens, fixture.hv, fixture.dv)),
        "beta": rng.uniform(0, fixture.max_beta, size=(tokens, fixture.hv)),
        "g": rng.uniform(-0.5, 0, size=(tokens, fixture.hv)),
    }
    if fixture.l2norm:
        # Rows this small show where the epsilon goes.
        arrays["query"][1] *= 1e-3
        arrays["key"][2] *= 1e-3
    else:
        # Norms below 1 keep the recurrence stable, and would expose an unasked l2norm.
        arrays["key"] /= np.linalg.norm(arrays["key"], axis=-1, keepdims=True)
        arrays["key"] *= rng.uniform(0.5, 1, size=(tokens, fixture.hqk, 1))
    if fixture.reset_token is not None:
        arrays["g"][fixture.reset_token, 0] = -math.inf
    if fixture.has_state:
        shape = (len(fixture.lengths), fixture.hv, fixture.dv, fixture.dk)
        arrays["initial_state"] = rng.normal(size=shape)
    return {name: torch.from_numpy(array).float() for name, array in arrays.items()}


def run_transformers(
    fixture: Fixture, inputs: dict[str, torch.Tensor], scale: float
) -> dict[str, torch.Tensor]:
    ratio = fixture.hv // fixture.hqk
    outs, states = [], []
    start = 0
    for seq, length in enumerate(fixture.lengths):
        span = slice(start, start + length)
        start += length
        out, state = recurrent(
            inputs["query"][None, span].repeat_interleave(ratio, dim=2),
            inputs["key"][None, span].repeat_interleave(ratio, dim=2),
            inputs["value"][None, span],
            g=inputs["g"][None, span],
            beta=inputs["beta"][None, span],
            initial_state=inputs["initial_state"][None, seq].mT if fixture.has_state else None,
            output_final_state=True,
            use_qk_l2norm_in_kernel=fixture.l2norm,
        )
        outs.append(out[0])
        states.append(state[0].mT)
    # transformers always scales by Dk^-0.5, and the output is linear in the scale.
    rescaled = torch.cat(outs).double() * (scale * math.sqrt(fixture.dk))
    return {"out": rescaled.float(), "final_state": torch.stack(states).contiguous()}


def main() -> None:
    for seed, fixture in enumerate(FIXTURES):
        scale = float(np.float32(fixture.scale or fixture.dk**-0.5))
        inputs = make_inputs(fixture, seed)
        lengths = {"actual_seq_lengths": torch.tensor(fixture.lengths, dtype=torch.int32)}
        save_file(
            inputs | lengths | run_transformers(fixture, inputs, scale),
            Path(__file__).with_name(f"transformers_{fixture.name}.safetensors"),
            metadata={
                "op": "gated_delta_rule",
                "scale": repr(scale),
                "l2norm": str(int(fixture.l2norm)),
                "transformers_version": transformers.__version__,
            },
        )


if __name__ == "__main__":
    main()
