"""A log-sum-exp written as a loop, in PyTorch's autograd and under `torch.compile`."""

import math

import torch

from gufunc import guvectorize


@guvectorize("(n)->()")
def log_sum_exp(scores, out):
    highest, total = scores.max(), 0.0
    for score in scores:
        total += math.exp(score - highest)
    out[0] = highest + math.log(total)


def cross_entropy(scores, labels):
    return (log_sum_exp(scores) - scores.gather(1, labels[:, None])[:, 0]).mean()


def main(backend="inductor"):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    scores = torch.randn(256, 1000, device=device, requires_grad=True)
    labels = torch.randint(1000, (256,), device=device)
    got = torch.compile(cross_entropy, fullgraph=True, backend=backend)(scores, labels)
    wanted = torch.nn.functional.cross_entropy(scores, labels)
    torch.testing.assert_close(got, wanted)
    torch.testing.assert_close(torch.autograd.grad(got, scores), torch.autograd.grad(wanted, scores))
    print(f"The loss is {got.item():.3f} on the {device}; with its gradient, it matches PyTorch.")


if __name__ == "__main__":
    main()
