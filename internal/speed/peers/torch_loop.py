"""Times a tuned PyTorch float64 loop at the oracle's shape, in Go's benchmark format."""

import sys
import time

import torch

TOKENS, KEY_HEADS, HEADS, SIZE = 1024, 16, 32, 128


def recur(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, beta: torch.Tensor, g: torch.Tensor
) -> torch.Tensor:
    """Updates the state in place, and allocates nothing inside the loop."""
    q, k = (x.double().repeat_interleave(HEADS // KEY_HEADS, 1).unsqueeze(2) for x in (q, k))
    v = v.double().unsqueeze(2)
    beta, decay = beta.double()[..., None, None], g.double().exp()[..., None, None]
    state = torch.zeros(HEADS, SIZE, SIZE, dtype=torch.float64)
    out, correction = torch.empty_like(v), torch.empty_like(v[0])
    for t in range(TOKENS):
        state.mul_(decay[t])
        torch.baddbmm(v[t], k[t], state, alpha=-1, out=correction)
        state.addcmul_(k[t].mT, correction.mul_(beta[t]))
        torch.bmm(q[t], state, out=out[t])
    return out.mul_(SIZE**-0.5)


def main() -> None:
    torch.manual_seed(0)
    q, k = torch.nn.functional.normalize(torch.randn(2, TOKENS, KEY_HEADS, SIZE), dim=-1)
    v, beta, g = (
        torch.randn(TOKENS, HEADS, SIZE),
        torch.rand(TOKENS, HEADS),
        torch.rand(TOKENS, HEADS) * -0.02,
    )
    with torch.inference_mode():
        recur(q, k, v, beta, g)
        for _ in range(5):
            started = time.perf_counter_ns()
            recur(q, k, v, beta, g)
            elapsed = time.perf_counter_ns() - started
            sys.stdout.write(f"BenchmarkTorchLoop-{torch.get_num_threads()} 1 {elapsed} ns/op\n")


if __name__ == "__main__":
    main()
