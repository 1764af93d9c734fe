"""Tokenizers and text encoders, against transformers' own."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file
from support.models import relative_error

from flux_core import FluxError
from flux_core.bundled import TOKENIZERS
from flux_core.model.prompt import PromptEncoder
from flux_core.model.tokenizers import clip_ids, t5_ids

TEXTS = ["", "A (red:1.3) fox's  den,\n24 h .", "a shop, that reads 欢迎光临 , Café ¥199 .", "word " * 600]


@pytest.mark.parametrize("text", TEXTS)
def test_clip_ids_equal_transformers(text):
    vocabulary = json.loads((TOKENIZERS / "clip-vocab.json").read_text("utf-8"))
    merges = [tuple(line.split()) for line in (TOKENIZERS / "clip-merges.txt").read_text("utf-8").splitlines()[1:]]
    reference = transformers.CLIPTokenizer(vocab=vocabulary, merges=merges)
    assert list(clip_ids(text)) == reference(text, truncation=True, max_length=77)["input_ids"]


def test_clip_reads_full_width_signs_as_ascii():
    assert clip_ids("欢迎，“ＯＫ”！") == clip_ids('欢迎,"OK"!')


def test_t5_ids_are_padded_or_cut_and_always_end(caplog):
    assert t5_ids("Hello world", 6) == (8774, 296, 1, 0, 0, 0)
    assert not caplog.text
    assert t5_ids("Hello world " * 300)[-3:] == (296, 8774, 1)
    assert "reads the first 511" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"), [("a\ud83d", "broken character"), ("a" * 200_000, "past the limit")], ids="ab"
)
def test_impossible_prompts_are_refused(text, message):
    with pytest.raises(FluxError, match=message):
        t5_ids(text)


def test_encodings_equal_transformers(load, models):
    t5_sizes = {"d_model": 64, "d_kv": 16, "num_heads": 4, "d_ff": 96, "num_layers": 2}
    t5 = transformers.T5EncoderModel(transformers.T5Config(**t5_sizes, feed_forward_proj="gated-gelu")).eval()
    t5.load_state_dict(load_file(models["t5"]), strict=False)
    clip_sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 1}
    clip = transformers.CLIPTextModel(transformers.CLIPTextConfig(**clip_sizes)).eval()
    clip.load_state_dict({name.removeprefix("text_model."): t for name, t in load_file(models["clip"]).items()})

    (prompt,) = load("flux1-dev").encode_prompts([TEXTS[2]])
    padded = [*clip_ids(TEXTS[2]), *[49407] * 77][:77]
    assert relative_error(prompt.t5, t5(torch.tensor([t5_ids(TEXTS[2])])).last_hidden_state) < 1e-5
    assert relative_error(prompt.pooled, clip(torch.tensor([padded])).pooler_output) < 1e-5
    assert load("flux1-schnell").encode_prompts(["a"])[0].t5.shape[1] == 256


def test_t5_runs_once_for_any_number_of_chinese_texts():
    calls = []
    encoder = PromptEncoder(lambda ids: calls.append("t5"), lambda ids: calls.append("clip"))
    for text in ("欢迎光临", "新鲜水果", "欢迎光临"):
        encoder(f"a shop, that reads {text} .")
    assert calls == ["t5", "clip", "clip"]
