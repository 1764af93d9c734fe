"""Text to T5 and CLIP token ids, as FLUX was trained: brackets are literal and long text is cut."""

import logging
from functools import cache

from tokenizers import Encoding, Regex, Tokenizer, models, normalizers, pre_tokenizers

from .. import limits
from ..bundled import TOKENIZERS
from ..errors import FluxError

T5_LENGTH = 512
SCHNELL_T5_LENGTH = 256
CLIP_LENGTH = 77
CLIP_START, CLIP_END = 49406, 49407
_T5_PAD, _T5_END = 0, 1

_CLIP_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
# Training cleaned CLIP's input with ftfy, which turns full-width signs and curly quotes into ASCII.
_TO_ASCII = {0xFF01 + i: 0x21 + i for i in range(94)} | str.maketrans("‘’“”￥", "''\"\"¥")

logger = logging.getLogger(__name__)


@cache
def _t5() -> Tokenizer:
    return Tokenizer.from_file(str(TOKENIZERS / "t5.json"))


@cache
def _clip() -> Tokenizer:
    files = (str(TOKENIZERS / name) for name in ("clip-vocab.json", "clip-merges.txt"))
    tokenizer = Tokenizer(models.BPE.from_file(*files, end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    words = pre_tokenizers.Split(Regex(_CLIP_WORDS), behavior="removed", invert=True)
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    return tokenizer


def _encode(tokenizer: Tokenizer, text: str) -> Encoding:
    limits.PROMPT_LENGTH.check(len(text))
    try:
        return tokenizer.encode(text, add_special_tokens=False)
    except TypeError as error:  # how the tokenizer refuses half of a surrogate pair
        raise FluxError("The prompt holds a broken character. Type or paste it again.") from error


def t5_pieces(text: str) -> Encoding:
    """The text's own tokens, without the end token or padding."""
    return _encode(_t5(), text)


def t5_ids(text: str, length: int = T5_LENGTH) -> tuple[int, ...]:
    """Exactly `length` ids. The padding takes part in attention, so the length changes the picture."""
    ids = t5_pieces(text).ids
    if len(ids) >= length:
        logger.warning("The prompt has %d tokens; the model reads the first %d.", len(ids), length - 1)
    ids = [*ids[: length - 1], _T5_END]
    return (*ids, *[_T5_PAD] * (length - len(ids)))


def clip_ids(text: str) -> tuple[int, ...]:
    """At most 77 ids, unpadded: CLIP is causal and only its end token's output is used."""
    return (CLIP_START, *_encode(_clip(), text.translate(_TO_ASCII)).ids[: CLIP_LENGTH - 2], CLIP_END)
