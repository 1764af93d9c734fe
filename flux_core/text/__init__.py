"""Everything about text in pictures that needs no FLUX model: regions, glyphs, crops, stitching and OCR."""
