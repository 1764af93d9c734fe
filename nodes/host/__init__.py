"""Everything that touches ComfyUI's own objects: its files, loaders, memory manager and samplers."""
