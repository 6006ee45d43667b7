"""L-BFGS sharpens a picture through Fourier transforms, and its history fills the memory."""

import torch


def train(device):
    blurred, damping = torch.randn(1024, 1024).to(device), torch.rand(1024, 513).to(device) ** 3
    picture = torch.zeros_like(blurred, requires_grad=True)
    optimizer = torch.optim.LBFGS([picture], max_iter=32, tolerance_grad=0, tolerance_change=0)

    def closure():
        optimizer.zero_grad()
        loss = (torch.fft.irfft2(torch.fft.rfft2(picture) * damping) - blurred).square().sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    return [picture]
