"""Thin ComfyUI adapters: declared inputs, checks, and a call into flux_core.

The text modules load OpenCV and fonts, so nodes import them when they run and ComfyUI starts no slower.
"""
