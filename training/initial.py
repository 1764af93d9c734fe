"""The untrained transformer and adapter."""

import torch
from torch import Tensor, nn

from flux_core.model.adapter import Adapter, adapted_layers
from flux_core.model.attention import rope_table
from flux_core.model.low_rank import Delta, low_rank_tensors
from flux_core.model.transformer import HEAD_SIZE, SINUSOID_SIZE, TOKEN_CHANNELS, FluxConfig, build_transformer
from flux_core.model.weights import Stored

from .checkpoints import peft_slices

# Radians a token: the rotary frequencies that a head starts on. Even heads see their own position, odd ones around it.
_BANDS = ((0.12, 1.1), (0.004, 0.2))
_SHARPNESS = 2.2  # the query and key norms' scale
_FAST_SINUSOIDS = 60  # these turn more than twice between sigma 0 and 1, and would only add noise


@torch.no_grad()
def new_fill(config: FluxConfig) -> nn.Module:
    """Blocks start close to the identity, with attention that depends on position more than on content."""
    model = build_transformer(config)
    for name, layer in model.named_modules():
        if isinstance(layer, nn.RMSNorm):
            layer.weight.fill_(_SHARPNESS)
        elif isinstance(layer, nn.Linear):
            _start_linear(name, layer, config.width)
    model.get_parameter("img_in.weight")[:, 2 * TOKEN_CHANNELS :] /= 4  # the mask's 256 channels say much the same
    model.get_parameter("time_in.in_layer.weight").view(-1, 2, SINUSOID_SIZE // 2)[..., :_FAST_SINUSOIDS] = 0
    # No scene depends on guidance, so it is left switched off.
    model.get_submodule("guidance_in").requires_grad_(False).get_parameter("out_layer.weight").zero_()
    return model


def _start_linear(name: str, layer: nn.Linear, width: int) -> None:
    nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
    nn.init.zeros_(layer.bias)
    if name.endswith((".lin", "adaLN_modulation.1")):
        layer.weight.zero_()
        layer.bias.view(-1, width)[2::3] = 1  # open gates
    elif name.endswith(("proj", "mlp.2", "linear2", "final_layer.linear")):
        layer.weight.mul_(0.2)
    elif name.endswith(("img_attn.qkv", "linear1")):
        layer.weight[: 2 * width] *= 0.5
        for head, bias in enumerate(layer.bias[: 2 * width].view(2, -1, HEAD_SIZE).unbind(1)):
            bias.copy_(_local_bias(*_BANDS[head % len(_BANDS)]))


def _local_bias(slowest: float, fastest: float) -> Tensor:
    """As both query and key, this scores highest at equal positions, and falls off as fast as its channels turn."""
    cos, sin = rope_table(torch.tensor([[0.0, 1.0, 1.0]]))[0].unbind(-1)
    rates = torch.atan2(sin, cos)
    bias = ((rates > slowest) & (rates < fastest)).float().repeat_interleave(2)
    return 3 * bias / bias.square().mean().sqrt()


def new_adapter(model: nn.Module, config: FluxConfig, rank: int) -> Adapter:
    """FLUX-Text's module set. As in PEFT, the up projections start at zero."""
    deltas: dict[str, list[Delta]] = {}
    tensors: dict[str, Tensor] = {}
    for name, layer in adapted_layers(config.double_blocks, config.single_blocks).items():
        outputs, inputs = model.get_parameter(f"{layer}.weight").shape
        starts = [piece * config.width for piece in range(len(peft_slices(layer)))]
        deltas[layer] = [
            Delta(
                Stored.plain(torch.randn(rank, inputs) / inputs**0.5),
                Stored.plain(torch.zeros(stop - start, rank)),
                start,
                1.0,
            )
            for start, stop in zip(starts, [*starts[1:], outputs], strict=True)
        ]
        tensors |= {f"{name}.{leaf}": stored.data for leaf, stored in low_rank_tensors(deltas[layer]).items()}
    adapter = Adapter(deltas)
    adapter.load_state_dict(tensors, assign=True)
    return adapter
