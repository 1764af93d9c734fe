"""A training batch: a few dozen tokens of each scene, weighted so that attention sees a whole picture in them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from flux_core.model.tokenizers import T5_LENGTH
from flux_core.sampling.tokens import token_ids

from .corpus import GRID, TEXT_ROWS, Corpus

NEAR = 56  # tokens from the scene itself, which come first and carry the loss
FAR = 8  # tokens from another scene, placed at a distance: the rest of a larger picture
_REACH = 64  # tokens along a side of a 1024 px picture


@dataclass(frozen=True)
class Batch:
    tokens: Corpus  # with NEAR + FAR tokens a scene
    ids: Tensor  # their positions, the same in every scene, [NEAR + FAR, 3]
    stands_for: Tensor  # how many tokens of a whole picture each one represents

    def attention_bias(self, streams: int) -> Tensor:
        """[rows, rows] for the text and `streams` copies of the tokens. A query's own position always counts once."""
        among_tokens = (
            self.stands_for.log().expand(len(self.ids), -1).clone().fill_diagonal_(0).repeat(streams, streams)
        )
        from_text = self.stands_for.log().repeat(TEXT_ROWS, streams)
        return F.pad(torch.cat([from_text, among_tokens]), (TEXT_ROWS, 0), value=math.log(T5_LENGTH / TEXT_ROWS))


def draw_batch(corpus: Corpus, scenes: Tensor, like: Tensor) -> Batch:
    """A sample of the numbered scenes, on the device and in the dtype of `like`."""
    places = torch.randperm(GRID**2)[: NEAR + FAR]
    owners = torch.cat([scenes[:, None].expand(-1, NEAR), scenes.roll(1)[:, None].expand(-1, FAR)], dim=1)
    spatial = (part[owners, places] for part in (corpus.clean, corpus.context, corpus.strokes))
    tokens = Corpus(*(part.to(like) for part in (*spatial, corpus.txt[scenes], corpus.pooled[scenes])))

    ids = token_ids(2 * GRID, 2 * GRID)[places]
    ids[NEAR:, 1:] += _far_offsets()
    # The text lies at position zero, so a scene must be seen at any distance from it.
    ids[:, 1:] += (torch.rand(2) ** 2 * _REACH).floor()
    rest_of_picture = _REACH**2 * torch.rand(()) ** 3
    stands_for = torch.cat([torch.full((NEAR,), GRID**2 / NEAR), (rest_of_picture / FAR).expand(FAR)])
    return Batch(tokens, ids.to(like.device), stands_for.to(like.device))


def _far_offsets() -> Tensor:
    """Out of the scene along one axis, and anywhere along the other, in line with it most of all."""
    distances = torch.stack([torch.randint(GRID + 4, _REACH, (FAR,)), (torch.rand(FAR) ** 2 * _REACH).floor()], dim=1)
    distances = torch.where(torch.rand(FAR, 1) < 0.5, distances, distances.flip(1))
    return distances * (2 * torch.randint(2, (FAR, 2)) - 1)
