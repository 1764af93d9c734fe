"""Trains a miniature Fill transformer and its FLUX-Text adapter, and measures them. Not part of the wheel."""
