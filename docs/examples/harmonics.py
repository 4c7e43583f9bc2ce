"""A float32 spherical-harmonics kernel as a layer of a PyTorch model, which learns the colours of a sky."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

import s2s

C0, C1, C2, C3, C4, ONE, THREE = np.float32([0.2820948, 0.4886025, 1.0925484, 0.3153916, 0.5462742, 1, 3])


@s2s.kernel
def harmonics(out, directions):
    i = s2s.global_index()
    x, y, z = directions[i, 0], directions[i, 1], directions[i, 2]
    out[i, 0] = C0
    out[i, 1], out[i, 2], out[i, 3] = -C1 * y, C1 * z, -C1 * x
    out[i, 4], out[i, 5], out[i, 6] = C2 * x * y, -C2 * y * z, C3 * (THREE * z * z - ONE)
    out[i, 7], out[i, 8] = -C2 * x * z, C4 * (x * x - y * y)


@s2s.to_torch
def encode(directions):
    out = np.empty((len(directions), 9), np.float32)
    harmonics(out, directions, ndrange=len(directions))
    return out


class Sky(nn.Module):
    """The layers before the kernel bend the directions, so their gradient has to pass through it."""

    def __init__(self):
        super().__init__()
        self.bend = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 3))
        self.shade = nn.Sequential(nn.Linear(9, 32), nn.GELU(), nn.Linear(32, 3), nn.Sigmoid())

    def forward(self, directions):
        return self.shade(encode(nn.functional.normalize(directions + self.bend(directions))))


def true_sky(directions):
    x, y, z = directions.T[:, :, None]
    land = torch.sigmoid(25 * (0.25 * x * y + 0.1 * torch.sin(4 * x) - z))
    sun = torch.exp(14 * (0.8 * x + 0.6 * z - 1))
    air = torch.tensor([0.7, 0.8, 0.95]) - z * torch.tensor([0.55, 0.4, 0.15])
    return torch.lerp(torch.lerp(air, torch.tensor([1, 0.9, 0.3]), sun), torch.tensor([0.2, 0.4, 0.15]), land)


def main(small, output):
    torch.manual_seed(0)
    model, losses = Sky(), []
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps := 60 if small else 2000)
    for _ in range(steps):
        directions = nn.functional.normalize(torch.randn(128 if small else 1024, 3))
        loss = nn.functional.mse_loss(model(directions), true_sky(directions))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    print(f"last loss over first loss: {losses[-1] / losses[0]:.4f}")

    up, around = torch.meshgrid(torch.linspace(1.57, -1.57, 60), torch.linspace(-3.14, 3.14, 120), indexing="ij")
    grid = torch.stack([up.cos() * around.cos(), up.cos() * around.sin(), up.sin()], -1).reshape(-1, 3)
    figure, axes = plt.subplots(1, 3, figsize=(10, 2.6), width_ratios=(3, 3, 2), layout="constrained")
    for ax, sky, title in ((axes[0], true_sky, "Truth"), (axes[1], model, "Learnt")):
        ax.imshow(sky(grid).detach().numpy().reshape(60, 120, 3), interpolation="bilinear")
        ax.set(title=title, xticks=[], yticks=[])
    axes[2].semilogy(losses, linewidth=0.7)
    axes[2].set(title="Loss", xlabel="step")
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="solve a small problem, quickly")
    parser.add_argument("--output", default="harmonics.png", help="where to save the picture")
    main(**vars(parser.parse_args()))
