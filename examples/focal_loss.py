"""Trains a PyTorch classifier on unbalanced classes, with a loss that is one fused op."""

from pathlib import Path

import torch

import opsmith

focal_loss = opsmith.load(Path(__file__).with_suffix(".yaml")).focal_loss

torch.manual_seed(0)
labels = torch.multinomial(torch.tensor([0.9, 0.08, 0.02]), 1000, replacement=True)
features = torch.randn(1000, 3) + 6 * torch.eye(3)[labels]
model = torch.nn.Linear(3, 3)
optimiser = torch.optim.Adam(model.parameters(), lr=0.1)

for _ in range(100):
    optimiser.zero_grad()
    focal_loss(model(features), labels).mean().backward()
    optimiser.step()

right = model(features).argmax(-1) == labels
print(f"right on the rarest class: {right[labels == 2].float().mean():.0%}")
