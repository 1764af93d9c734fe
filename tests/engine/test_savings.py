"""Each saving against the plain computation: equal where it is exact, and less work by count."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
import torch
from support.models import box_mask, changed, random_picture, random_tensor, relative_error
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from flux_core import Prompt
from flux_core.model import autoencoder, forward, placement
from flux_core.model.bands import convolve_in_bands
from flux_core.model.linear import stored_linears
from flux_core.model.tokenizers import t5_ids
from flux_core.model.transformer import runs_before_steps
from flux_core.sampling.denoiser import live_tokens
from flux_core.sampling.fill import fill_tokens
from flux_core.sampling.run import Run
from flux_core.sampling.schedule import schedule
from flux_core.sampling.tokens import pack_mask, tokens_from_latent

PROMPT = Prompt(random_tensor(1, 9, 64), random_tensor(1, 32))


def edit_run(backend, steps, width=160, height=128):
    mask = box_mask(width, height, 16, 16, 48, 32)
    tokens = fill_tokens(
        backend.encode, random_picture(width, height), mask, 0 * random_picture(width, height), backend.adapter
    )
    return Run(tokens, random_tensor(*tokens.latent_shape), schedule(steps, 0.6))


def sampled(backend, run, on_step=lambda done: None, prompt=PROMPT, **changes):
    return backend.sample(prompt, 3.5, replace(run, **changes), on_step)


@pytest.fixture(scope="module")
def fill(load):
    return load("flux1-fill").backend


def test_each_linear_runs_once_a_step_or_once_in_all(load):
    backend, calls = load("flux1-fill").backend, Counter()
    layers = stored_linears(backend.transformer)
    for name, layer in layers.items():
        layer.register_forward_hook(lambda *_, name=name: calls.update([name]))
    sampled(backend, edit_run(backend, 3))
    assert calls == {name: 1 if runs_before_steps(name) else 3 for name in layers} | {"img_in": 1 + 3}


@pytest.mark.parametrize("speed", ["exact", "fast"])
def test_no_step_waits_for_the_device_or_uses_float64(speed, fill):
    operations, marks = [], []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **kwargs or {})
            operations.append((op.__name__.split(".")[0], getattr(result, "dtype", None)))
            return result

    run = edit_run(fill, 4)
    with Watch():
        sampled(fill, run, lambda done: marks.append(len(operations)), speed=speed)
    stepping = {name for name, _ in operations[marks[0] : marks[-1]]}
    assert "addmm" in stepping and not stepping & {"_local_scalar_dense", "nonzero", "equal", "lift_fresh"}
    assert torch.float64 not in {dtype for _, dtype in operations}


def test_fast_edit_is_exact_when_refreshed_every_step_and_drifts_with_the_interval(fill):
    run = edit_run(fill, 28)
    exact = sampled(fill, run)
    errors = [relative_error(sampled(fill, run, speed="fast", refresh=every), exact) for every in (1, 2, 7, 14)]
    assert errors[0] < 1e-6 < errors[1] < errors[2] < errors[3]


def test_live_tokens_against_fresh_keys_equal_a_whole_pass(fill):
    run = replace(edit_run(fill, 2), sigmas=torch.tensor([0.8, 0.8, 0.0]))  # the second step sees the first's state
    assert relative_error(sampled(fill, run, speed="fast", refresh=2), sampled(fill, run)) < 1e-5


def test_live_tokens_surround_the_mask():
    context = torch.cat([torch.ones(1, 20, 64), pack_mask(box_mask(80, 64, 0, 17, 1, 18))], dim=-1)
    assert live_tokens(context, rows=4).tolist() == [0, 1, 5, 6, 10, 11]


def test_fast_edit_needs_under_a_third_of_the_arithmetic(fill):
    run, flops = edit_run(fill, 28), {}
    for speed in ("exact", "fast"):
        with FlopCounterMode(display=False) as counter:
            sampled(fill, run, speed=speed)
        flops[speed] = counter.get_total_flops()
    assert flops["fast"] < flops["exact"] / 3


def test_fast_generation_runs_under_half_the_steps(load):
    backend, calls = load("flux1-dev").backend, []
    backend.transformer.img_in.register_forward_hook(lambda *_: calls.append(1))
    run = Run(tokens_from_latent(torch.zeros(1, 16, 8, 8)), random_tensor(1, 16, 8, 8), schedule(28, 0.6))
    fast = sampled(backend, run, speed="fast")
    assert len(calls) == 12
    exact = sampled(backend, run)
    assert torch.equal(sampled(backend, run, speed="fast", refresh=1), exact)
    assert relative_error(fast, exact) < relative_error(sampled(backend, run, speed="fast", refresh=6), exact)


def test_vae_in_bands_equals_the_whole(fill):
    in_bands = partial(convolve_in_bands, band_values=20_000)
    for half, x in (
        (autoencoder.encode, random_tensor(2, 3, 80, 48)),
        (autoencoder.decode, random_tensor(1, 16, 9, 5)),
    ):
        assert relative_error(half(fill.vae, x, in_bands), half(fill.vae, x)) < 1e-4


def test_a_memory_limit_gives_the_same_picture(load):
    inputs = (PROMPT, random_picture(64, 48), box_mask(64, 48, 8, 8, 40, 24), torch.zeros(1, 48, 64, 3))
    free, capped = (load("flux1-fill", memory_gib=limit).fill(*inputs, steps=2) - 0.5 for limit in (None, 0))
    assert 0 < relative_error(capped, free) < 1e-3


def test_a_short_budget_goes_to_the_layers_that_run_every_step(load):
    backend, gpu = load("flux1-fill").backend, torch.device("meta")
    named = stored_linears(backend.transformer) | stored_linears(backend.adapter)
    stepping = {name for name in named if not runs_before_steps(name)}
    needed = sum(named[name].home.data.nbytes for name in stepping)
    layers = placement.by_priority([backend.transformer, backend.adapter])

    def resident(budget):
        assert placement.place(layers, gpu, budget) <= budget
        return {name for name, layer in named.items() if layer.weight.data.is_meta}

    assert resident(10 * needed) == set(named)
    assert resident(needed) == stepping
    assert set() < resident(needed // 2) < stepping


def test_t5_gets_room_last_and_encodes_the_same_wherever_it_lies(load, models, tmp_path):
    half = changed(models["t5"], tmp_path / "t5.safetensors", lambda t: {name: x.half() for name, x in t.items()})
    pipeline = load("flux1-dev", t5=half, dtype="bfloat16", memory_gib=8)
    (paged,) = pipeline.encode_prompts(["a fox"])
    pipeline.generate(paged, 16, 16, steps=1)
    (t5,) = pipeline.backend._t5_layers
    own = list(stored_linears(t5).values())
    assert all(layer.weight is not layer.home for layer in own)
    assert torch.equal(pipeline.backend._prompts._t5.__wrapped__(t5_ids("a fox")), paged.t5)
    assert placement.by_priority([pipeline.backend.transformer], [t5])[-len(own) :] == own


@pytest.mark.parametrize("weight_dtype", ["fp8_e4m3fn", "fp8_e4m3fn_fast", "fp8_e5m2"])
def test_fp8_is_lossy_but_close(weight_dtype, load, fill):
    backend, run = load("flux1-fill", weight_dtype=weight_dtype).backend, edit_run(fill, 2, 64, 48)
    assert backend.transformer.single_blocks[0].linear1.weight.data.element_size() == 1
    assert 1e-3 < relative_error(sampled(backend, run), sampled(fill, run)) < 0.2


def test_compiled_blocks_agree_and_never_compile_again(load, fill, monkeypatch):
    graphs = []

    def count(graph, inputs):
        graphs.append(graph)
        return graph

    forward._compiled.cache_clear()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=count, fullgraph=True))
    backend, run = load("flux1-fill", compile=True).backend, edit_run(fill, 2)
    assert relative_error(sampled(backend, run), sampled(fill, run)) < 1e-5
    compiled = len(graphs)
    other = edit_run(fill, 3, 96, 176)
    sampled(backend, other, prompt=Prompt(2 * PROMPT.t5, -PROMPT.pooled))
    assert 0 < compiled == len(graphs)
    forward._compiled.cache_clear()
