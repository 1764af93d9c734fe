"""Sizes past which a request is refused at once."""

from dataclasses import dataclass

from .errors import FluxError


@dataclass(frozen=True)
class Limit:
    most: int
    what: str
    cure: str

    def check(self, count: int) -> None:
        if count > self.most:
            raise FluxError(f"{count:,} {self.what} is past the limit of {self.most:,}. {self.cure}")


PICTURE_PIXELS = Limit(160_000_000, "pixels in a picture", "Scale the picture down or cut it into parts.")
SAMPLED_PIXELS = Limit(4096 * 4096, "pixels sampled at once", "Ask for a smaller picture, or edit it by regions.")
REGIONS = Limit(1000, "regions in a picture", "Edit the picture in several runs.")
TEXT_LENGTH = Limit(2000, "characters in a region", "Share the text out over several regions.")
PROMPT_LENGTH = Limit(100_000, "characters in a prompt", "Shorten it: the model reads about 2,000.")
STEPS = Limit(500, "steps", "28 is usual, and 4 for schnell.")
ATTEMPTS = Limit(20, "attempts", "3 is usual.")
TABLE_ROWS = Limit(100_000, "rows in a table", "Split the table.")
POLYGON_POINTS = Limit(200_000, "points in a polygon", "Simplify the outline, or paint a smoother mask.")
TABLE_BYTES = Limit(128_000_000, "bytes in a table", "Split the table, or delete what the batch does not need.")
