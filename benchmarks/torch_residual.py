"""The residual networks in PyTorch, and their training step, for torch_step.py.

They have the layers of `probgan_tf.models.architectures.residual` at 32 px. The kernels' fixed
bases and the augmentation are omitted, which favours the baseline.
"""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, softplus

_SLOPE = 0.2
_GROUP_SIZE = 4
_HEAD_COUNT = 4
_BATCH_SIZE = 32
_LATENT_SHAPE = (10, 4, 64)
_NOISE_STDDEV = 3e-4
_R1_WEIGHT = 0.03
_WEIGHT_DECAY = 0.05


class _PrivateLinear(nn.Module):
    """Maps latents [generator, batch, latent] with each generator's own matrix."""

    def __init__(self, latent_shape: tuple[int, int, int], units: int) -> None:
        super().__init__()
        generator_count, _, size = latent_shape
        self.weight = nn.Parameter(torch.randn(generator_count, size, units) * 0.4 * size**-0.5)

    def forward(self, latents: Tensor) -> Tensor:
        return torch.bmm(latents, self.weight).flatten(0, 1)


class _ModulatedBlock(nn.Module):
    """Pixel norm, a bias, self-modulation, a leaky ReLU and `convolution`."""

    def __init__(self, latent_size: int, convolution: nn.Module) -> None:
        super().__init__()
        self.convolution = convolution
        self.bias = nn.Parameter(torch.zeros(convolution.in_channels, 1, 1))
        self.style = nn.Linear(latent_size, 2 * convolution.in_channels, bias=False)

    def forward(self, x: Tensor, latents: Tensor) -> Tensor:
        x = x * (x * x).mean(1, keepdim=True).add(1e-4).rsqrt().to(x.dtype) + self.bias.to(x.dtype)
        scale, offset = self.style(latents.flatten(0, 1))[..., None, None].chunk(2, 1)
        return self.convolution(leaky_relu(torch.addcmul(offset, x, 1 + scale), _SLOPE))


class ResidualGenerators(nn.Module):
    """`latent_shape` is (generators, samples from each, latent size)."""

    def __init__(self, width: int, latent_shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.latent_shape = latent_shape
        self.first_layer = _PrivateLinear(latent_shape, 16 * 4 * width)
        convolutions: list[nn.Module] = []
        for channels in (2 * width, width):
            convolutions.append(nn.ConvTranspose2d(2 * channels, channels, 4, 2, 1, bias=False))
            convolutions.append(nn.Conv2d(channels, channels, 3, 1, 1, bias=False))
        convolutions.append(nn.ConvTranspose2d(width, 3, 4, 2, 1))
        self.blocks = nn.ModuleList(
            _ModulatedBlock(latent_shape[-1], layer) for layer in convolutions
        )

    def forward(self) -> Tensor:
        latents = torch.randn(self.latent_shape, device=self.first_layer.weight.device)
        x = self.first_layer(latents).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)
        for index, block in enumerate(self.blocks):
            x = (x + block(x, latents)) * 0.5**0.5 if index % 2 else block(x, latents)
        return x.float().tanh()


class ResidualTrunk(nn.Module):
    """Returns `feature_count` features of each image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        channels = [3, width, 2 * width, 4 * width]
        self.feature_count = 17 * channels[-1] + sum(channels[1:])
        self.strided_layers = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 4, 2, 1) for inputs, outputs in itertools.pairwise(channels)
        )
        self.residual_layers = nn.ModuleList(nn.Conv2d(n, n, 3, 1, 1) for n in channels[1:-1])

    def forward(self, x: Tensor) -> Tensor:
        means = []
        for strided, residual in itertools.zip_longest(self.strided_layers, self.residual_layers):
            x = leaky_relu(strided(x), _SLOPE)
            if residual:
                x = (x + leaky_relu(residual(x), _SLOPE)) * 0.5**0.5
            means.append(x.mean((2, 3)))
        groups = x.unflatten(0, (-1, _GROUP_SIZE))
        variance = (groups - groups.mean(1, keepdim=True)).square().mean(1)
        stddev = variance.add(1e-6).sqrt().mean((2, 3)).repeat_interleave(_GROUP_SIZE, 0)
        return torch.cat([x.permute(0, 2, 3, 1).flatten(1), *means, stddev], 1)


def apply_noisy_update(
    loss: Tensor, optimizer: torch.optim.Adam, sampled_weights: list[Tensor], noise_stddev: float
) -> None:
    """Differentiates `loss` for the weights of `optimizer` alone, adds noise, and updates them."""
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    for weight in sampled_weights:
        weight.grad.add_(torch.randn_like(weight), alpha=noise_stddev)
    optimizer.step()


def build_residual_step(width: int, use_bfloat16: bool, device: str) -> Callable[[], float]:
    """Returns a function that takes one default step, and returns the generators' loss.

    Like ours, the step generates one batch for both updates.
    """
    layout = torch.channels_last
    generators = ResidualGenerators(width, _LATENT_SHAPE).to(device, memory_format=layout)
    trunk = ResidualTrunk(width).to(device, memory_format=layout)
    heads, historical_heads = (
        nn.Linear(trunk.feature_count, _HEAD_COUNT, device=device) for _ in range(2)
    )
    discriminator_weights = [*trunk.parameters(), *heads.parameters()]
    generator_optimizer, discriminator_optimizer = (
        torch.optim.AdamW(weights, 1e-4, (0.0, 0.99), weight_decay=decay, fused=True)
        for weights, decay in ((generators.parameters(), _WEIGHT_DECAY), (discriminator_weights, 0))
    )
    generator_weights = list(generators.parameters())
    averages = [weight.detach().clone() for weight in generator_weights]
    update_averages = torch.optim.swa_utils.get_ema_multi_avg_fn(0.999)
    real = (2 * torch.rand(_BATCH_SIZE, 3, 32, 32, device=device) - 1).to(memory_format=layout)
    autocast = torch.autocast(device, torch.bfloat16, enabled=use_bfloat16)

    def run_step() -> float:
        penalized = real[:_GROUP_SIZE].clone().requires_grad_()
        with autocast:
            fake = generators()
            features, penalized_features = trunk(torch.cat([real, fake.detach()])), trunk(penalized)
        logits = heads(features.float())
        (gradients,) = torch.autograd.grad(
            heads(penalized_features.float()).trace(), penalized, create_graph=True
        )
        loss = softplus(-logits[:_BATCH_SIZE]).mean() + softplus(logits[_BATCH_SIZE:]).mean()
        loss = loss + _R1_WEIGHT / 2 * gradients.square().sum() / _GROUP_SIZE
        apply_noisy_update(loss, discriminator_optimizer, discriminator_weights, _NOISE_STDDEV)
        with autocast:
            features = trunk(fake).float()
        scores = torch.stack([heads(features), historical_heads(features)]).sigmoid().mean(2)
        loss = -scores.add(1e-8).log().mean(1).sum()
        apply_noisy_update(
            loss, generator_optimizer, [generators.first_layer.weight], _NOISE_STDDEV
        )
        update_averages(averages, generator_weights, None)
        return float(loss.item())

    return run_step
