"""A real ComfyUI server with the pack installed, driven through its HTTP API."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import requests
import torch
from PIL import Image
from safetensors.torch import load_file

from scripts.host import server_command

MODEL_FOLDERS = {
    "flux1-dev": "diffusion_models",
    "flux1-schnell": "diffusion_models",
    "flux1-fill": "diffusion_models",
    "ae": "vae",
    "t5": "text_encoders",
    "clip": "text_encoders",
    "flux-text-lora": "loras",
}


class NodeError(Exception):
    def __init__(self, details):
        super().__init__(f"{details['node_type']}: {details['exception_type']}: {details['exception_message']}")
        self.details = details


class Graph(dict):
    """A prompt in API form. `add` returns the new node's outputs."""

    def add(self, kind, **inputs):
        node = str(len(self) + 1)
        self[node] = {"class_type": kind, "inputs": inputs}
        return [[node, index] for index in range(6)]


class Server:
    def __init__(self, base, port, process):
        self.base, self.url, self.process = base, f"http://127.0.0.1:{port}", process
        self.http = requests.Session()
        self.http.trust_env = False

    @property
    def log(self):
        return (self.base / "server.log").read_text("utf-8")

    def get(self, path):
        response = self.http.get(self.url + path, timeout=120)
        response.raise_for_status()
        return response.json()

    def queue(self, prompt):
        response = self.http.post(self.url + "/prompt", json={"prompt": prompt}, timeout=120)
        assert response.ok and not response.json()["node_errors"], response.text
        return response.json()["prompt_id"]

    def wait(self, prompt_id, seconds=600):
        """The prompt's history entry, once it has ended in any way."""
        deadline = time.monotonic() + seconds
        while prompt_id not in (history := self.get(f"/history/{prompt_id}")):
            assert time.monotonic() < deadline, self.log[-3000:]
            time.sleep(0.05)
        return history[prompt_id]

    def run(self, prompt):
        """What each node showed, by node id. Raises NodeError if one failed."""
        entry = self.wait(self.queue(prompt))
        for kind, details in entry["status"]["messages"]:
            if kind == "execution_error":
                raise NodeError(details)
        return entry["outputs"]

    def path(self, shown):
        return self.base / shown["type"] / shown["subfolder"] / shown["filename"]

    def picture(self, shown):
        return torch.from_numpy(np.array(Image.open(self.path(shown)).convert("RGB")))[None] / 255

    def latent(self, shown):
        return load_file(self.path(shown))["latent_tensor"]

    def put_picture(self, name, picture, mask=None):
        """Into the input folder. As the mask editor saves it, the mask is a hole in the alpha channel."""
        planes = picture[0] if mask is None else torch.cat([picture[0], 1 - mask[0, ..., None]], dim=-1)
        Image.fromarray((planes * 255).round().byte().numpy()).save(self.base / "input" / name)
        return name


def our_chain(graph, model, conditioning, tokens, steps=3, denoise=1.0):
    shifts = {"shift": "auto", "base_shift": 0.5, "max_shift": 1.15}
    sigmas = graph.add("FluxScheduleShift", model=model, tokens=tokens, steps=steps, denoise=denoise, **shifts)[0]
    inputs = {"model": model, "conditioning": conditioning, "tokens": tokens, "sigmas": sigmas}
    return graph.add("EulerFluxSampler", **inputs, seed=5, add_noise=True, speed="exact")[0], sigmas


def pictures(server, graph, source):
    saver = graph.add("SaveImage", images=source, filename_prefix="picture")[0][0]
    return [server.picture(shown) for shown in server.run(graph)[saver]["images"]]


def link_models(base, models):
    for name, folder in MODEL_FOLDERS.items():
        (base / "models" / folder).mkdir(parents=True, exist_ok=True)
        (base / "models" / folder / models[name].name).symlink_to(models[name])


@contextmanager
def running_server(base, *options, folder_name="flux-scribe"):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [*server_command(base, folder_name), "--cpu", "--port", str(port), *options]
    with (base / "server.log").open("w") as log:
        process = subprocess.Popen(command, cwd=base, stdout=log, stderr=log, env=os.environ | {"PYTHONUTF8": "1"})
    server = Server(base, port, process)
    try:
        deadline = time.monotonic() + 300
        while "To see the GUI go to" not in server.log:
            assert process.poll() is None and time.monotonic() < deadline, server.log[-3000:]
            time.sleep(0.2)
        yield server
    finally:
        process.kill()
        process.wait()
