"""A stand-in for torch_npu on the CPU, with the signatures that public call sites use."""

import os

import torch


def _step(state, t, query, key, value, beta, g, scale):
    q, k = (x[t].float().repeat_interleave(len(state) // x.shape[1], 0) for x in (query, key))
    if g is not None:
        state = state * g[t, :, None, None].exp()
    correction = beta[t, :, None].float() * (value[t].float() - (state @ k[..., None])[..., 0])
    state = state + correction[..., None] * k[:, None]
    return state, scale * (state @ q[..., None])[..., 0]


def npu_chunk_gated_delta_rule(
    query, key, value, *, beta, initial_state, actual_seq_lengths, scale, g=None
):
    out, states = torch.empty_like(value), initial_state.float()
    for t, sequence in enumerate(torch.repeat_interleave(actual_seq_lengths)):
        states[sequence], out[t] = _step(states[sequence], t, query, key, value, beta, g, scale)
    return out, states.to(initial_state.dtype)


def npu_recurrent_gated_delta_rule(
    query,
    key,
    value,
    state,
    *,
    beta,
    scale,
    actual_seq_lengths,
    ssm_state_indices,
    num_accepted_tokens=None,
    g=None,
    gk=None,
):
    assert gk is None
    out, lengths, slots = torch.empty_like(value), actual_seq_lengths.tolist(), ssm_state_indices
    start = lengths.pop(0) if os.environ.get("MOCK_LEADING_ZERO") else 0
    for sequence, length in enumerate(lengths):
        accepted = 1 if num_accepted_tokens is None else num_accepted_tokens[sequence]
        running = state[slots[start + accepted - 1]].float()
        for t in range(start, start + length):
            running, out[t] = _step(running, t, query, key, value, beta, g, scale)
            state[slots[t]] = running
        start += length
    return out
