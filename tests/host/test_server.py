"""The nodes in a real ComfyUI server, through /prompt."""

import asyncio
import json

import aiohttp
import psutil
import pytest
import torch
from support.models import box_mask, random_picture, relative_error
from support.server import Graph, NodeError, our_chain, pictures, running_server

from flux_core import Region, regions_from_mask
from flux_core.bundled import DEMO
from flux_core.picture_files import read_picture
from flux_core.text.ocr import read_back

MINIATURE = "miniature (demo)"
PROMPT = "a (red) fox, 你好"
BUILDER = {"text": "", "caption": "", "regions": "", "font": "bundled"}
BUILDER |= {"direction": "auto", "spacing": "auto", "crop_mode": "auto"}
PAINTING = {"adapter": MINIATURE, "seed": 5, "steps": 2, "attempts": 2, "guidance": 3.5, "speed": "exact"}
PAINTING |= {"caption": "", "font": "bundled", "crop_mode": "auto", "feather": 8, "colour_match": True}


def loader(graph, name=None):
    tiny = {
        "transformer": f"{name}.safetensors",
        "t5": "t5.safetensors",
        "clip": "clip.safetensors",
        "vae": "ae.safetensors",
    }
    return graph.add("LoadFluxModel", **(tiny if name else dict.fromkeys(tiny, MINIATURE)), weight_dtype="default")[:3]


def stock_sampler(graph, model, conditioning, latent, sigmas):
    euler = graph.add("KSamplerSelect", sampler_name="euler")[0]
    inputs = {"model": model, "positive": conditioning, "negative": conditioning, "sampler": euler, "sigmas": sigmas}
    return graph.add("SamplerCustom", **inputs, latent_image=latent, add_noise=True, noise_seed=5, cfg=1.0)[0]


def latents(server, graph, *sources):
    savers = [graph.add("SaveLatent", samples=source, filename_prefix="latent")[0][0] for source in sources]
    shown = server.run(graph)
    return [server.latent(shown[saver]["latents"][0]) for saver in savers]


def edit_chain(graph, name, steps=2, **builder):
    model, clip, vae = loader(graph)
    image, mask = graph.add("LoadImage", image=name)[:2]
    crop, glyph, hole, prompt, layout, _ = graph.add("GlyphMaskBuilder", image=image, mask=mask, **BUILDER | builder)
    tokens = graph.add(
        "FluxTextCondition", vae=vae, image=crop, mask=hole, glyph=glyph, adapter=MINIATURE, strength=1.0
    )
    conditioning = graph.add("EncodeT5CLIP", clip=clip, prompt=prompt, guidance=3.5, t5_length=512)[0]
    painted = graph.add("VAEDecodeFlux", vae=vae, latent=our_chain(graph, model, conditioning, tokens[0], steps)[0])[0]
    return graph.add("FluxTextStitch", layout=layout, images=painted, feather=8, colour_match=True)[0]


def edit_node(graph, image, **inputs):
    model, clip, vae = loader(graph)
    return graph.add("FluxTextEdit", model=model, clip=clip, vae=vae, image=image, **BUILDER | PAINTING | inputs)


def test_every_node_is_registered_with_tooltips(server):
    ours = {name: info for name, info in server.get("/object_info").items() if info["category"] == "Fluxscribe"}
    assert len(ours) == 13
    for name, info in ours.items():
        declared = info["input"]["required"] | info["input"].get("optional", {})
        assert all(options["tooltip"] for _, options in declared.values()), name
        assert len(info["output_tooltips"]) == len(info["output"]), name


def test_a_folder_name_with_a_space_and_chinese_keeps_nodes_scripts_and_templates(tmp_path):
    with running_server(tmp_path, folder_name="文字 flux-scribe (1)") as server:
        assert server.get("/object_info/FluxTextEdit")
        scripts = [path for path in server.get("/extensions") if "flux-scribe" in path]
        ((pack, templates),) = server.get("/api/workflow_templates").items()
        assert scripts and all(server.http.get(server.url + path).ok for path in scripts)
        assert server.get(f"/api/workflow_templates/{pack}/{templates[0]}.json")["nodes"]
        assert server.http.get(f"{server.url}/extensions/{pack}/..%2FLICENSE").status_code in (403, 404)


@pytest.mark.parametrize(("name", "width", "height"), [("flux1-dev", 160, 96), ("flux1-schnell", 136, 72)])
def test_generation_equals_the_stock_sampler(server, name, width, height):
    graph = Graph()
    model, clip, _ = loader(graph, name)
    conditioning = graph.add("EncodeT5CLIP", clip=clip, prompt=PROMPT, guidance=2.5, t5_length=256)[0]
    empty = graph.add("EmptySD3LatentImage", width=width, height=height, batch_size=2)[0]
    ours, sigmas = our_chain(graph, model, conditioning, graph.add("PackLatent2x2", latent=empty)[0])
    assert (
        relative_error(*latents(server, graph, ours, stock_sampler(graph, model, conditioning, empty, sigmas))) < 1e-4
    )


def test_schnell_equals_ksampler_and_the_stock_encoder(server):
    graph = Graph()
    model, clip, _ = loader(graph, "flux1-schnell")
    conditioning = graph.add("EncodeT5CLIP", clip=clip, prompt="A fox, at dawn.", guidance=3.5, t5_length=256)[0]
    empty = graph.add("EmptySD3LatentImage", width=96, height=64, batch_size=1)[0]
    ours, _ = our_chain(graph, model, conditioning, graph.add("PackLatent2x2", latent=empty)[0], steps=4)
    text = graph.add("CLIPTextEncode", clip=clip, text="A fox, at dawn.")[0]
    settings = {"seed": 5, "steps": 4, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}
    stock = graph.add("KSampler", model=model, positive=text, negative=text, latent_image=empty, **settings)[0]
    assert relative_error(*latents(server, graph, ours, stock)) < 1e-4


def test_plain_fill_equals_the_stock_nodes(server):
    graph = Graph()
    name = server.put_picture("fill.png", random_picture(144, 96), box_mask(144, 96, 21, 30, 99, 71))
    model, clip, vae = loader(graph, "flux1-fill")
    image, mask = graph.add("LoadImage", image=name)[:2]
    text = graph.add("EncodeT5CLIP", clip=clip, prompt=PROMPT, guidance=30.0, t5_length=64)[0]
    tokens = graph.add("FluxTextCondition", vae=vae, image=image, mask=mask, adapter=MINIATURE, strength=1.0)[0]
    ours, sigmas = our_chain(graph, model, text, tokens)
    inputs = {"positive": text, "negative": text, "vae": vae, "pixels": image, "mask": mask, "noise_mask": False}
    conditioning, _, latent = graph.add("InpaintModelConditioning", **inputs)[:3]
    assert (
        relative_error(*latents(server, graph, ours, stock_sampler(graph, model, conditioning, latent, sigmas))) < 1e-4
    )


def test_masked_image_to_image_equals_the_library(server, load):
    graph, picture, mask = Graph(), random_picture(128, 96), box_mask(128, 96, 30, 20, 90, 70)
    model, clip, vae = loader(graph, "flux1-dev")
    image, hole = graph.add("LoadImage", image=server.put_picture("rework.png", picture, mask))[:2]
    tokens = graph.add("PackLatent2x2", latent=graph.add("VAEEncode", pixels=image, vae=vae)[0], mask=hole)[0]
    text = graph.add("EncodeT5CLIP", clip=clip, prompt=PROMPT, guidance=3.5, t5_length=512)[0]
    latent, _ = our_chain(graph, model, text, tokens, denoise=0.6)
    (got,) = pictures(server, graph, graph.add("VAEDecodeFlux", vae=vae, latent=latent)[0])
    expected = load("flux1-dev").generate(PROMPT, 128, 96, steps=3, seed=5, image=picture, mask=mask, denoise=0.6)
    assert (got - expected).abs().max() < 1.1 / 255  # SaveImage rounds down


def test_painted_edit_equals_the_library_and_the_one_node_edit(server, miniature):
    picture = random_picture(1500, 700)
    mask = box_mask(1500, 700, 40, 60, 300, 124) + box_mask(1500, 700, 1200, 580, 1460, 644)
    name, regions = server.put_picture("two.png", picture, mask), regions_from_mask(mask, ["OPEN", "欢迎光临"])
    expected = miniature.edit(picture, regions, "red text", steps=2, seed=5).image

    graph = Graph()
    (chained,) = pictures(server, graph, edit_chain(graph, name, text="OPEN\n欢迎光临", caption="red text"))
    graph = Graph()
    image, hole = graph.add("LoadImage", image=name)[:2]
    node = edit_node(graph, image, mask=hole, text="OPEN\n欢迎光临", caption="red text")[0]
    saver = graph.add("SaveImage", images=node, filename_prefix="whole")[0]
    shown = server.run(graph)
    whole = server.picture(shown[saver[0]]["images"][0])

    for got in (chained, whole):
        assert (got - expected).abs().max() < 1.1 / 255
        assert [read_back(got, region).status for region in regions] == ["right", "right"]
        assert torch.equal(got[:, 200:500], picture[:, 200:500])
    assert "right: asked '欢迎光临'" in shown[node[0]]["report"][0]


def test_find_text_feeds_the_edit(server, miniature):
    region = Region("Now ¥199", [(60, 200), (450, 200), (450, 280), (60, 280)], spacing="off")
    before = miniature.edit(read_picture(DEMO / "demo.png").pixels, [region], "white text", steps=1).image
    graph = Graph()
    image = graph.add("LoadImage", image=server.put_picture("price.png", before))[0]
    regions = graph.add("FindText", image=image, pairs="199=>149")[0]
    (after,) = pictures(server, graph, edit_node(graph, image, regions=regions, caption="white text")[0])
    assert read_back(after, Region("Now ¥149", region.polygon)).status == "right"


def batch_graph(table="jobs.csv", output_folder="jobs"):
    graph = Graph()
    model, clip, vae = loader(graph)
    graph.add("FluxTextBatch", model=model, clip=clip, vae=vae, table=table, output_folder=output_folder, **PAINTING)
    return graph


def test_batch_node_paints_and_resumes(server):
    server.put_picture("shop.png", random_picture(400, 300))
    (server.base / "input" / "jobs.csv").write_text("image,text,box\nshop.png,特价,60 100 240 80\n", "utf-8")
    server.run(batch_graph())
    result = server.base / "output" / "jobs" / "shop.png"
    region = Region("特价", [(60, 100), (300, 100), (300, 180), (60, 180)])
    assert read_back(read_picture(result).pixels, region).status == "right"
    written = result.stat().st_mtime_ns
    server.run(batch_graph())
    assert result.stat().st_mtime_ns == written


@pytest.mark.parametrize(("image", "folder"), [("shop.png", "../elsewhere"), ("../beside.png", "jobs")])
def test_batch_node_stays_inside_comfyui_folders(server, image, folder):
    server.put_picture("../beside.png", random_picture(400, 300))
    (server.base / "input" / "stranger.csv").write_text(f"image,text,box\n{image},A,60 100 240 80\n", "utf-8")
    with pytest.raises(NodeError, match=r"FluxError.*(?s:.*)outside"):
        server.run(batch_graph("stranger.csv", folder))
    assert not (server.base / "elsewhere").exists()


@pytest.mark.parametrize(
    ("mask", "text", "message"),
    [(None, "A", "the mask is empty"), (box_mask(800, 600, 50, 50, 300, 120), "A\nB\nC", "1 painted area for 3 texts")],
)
@pytest.mark.parametrize("one_node", [False, True])
def test_faults_show_before_any_model_loads(server, mask, text, message, one_node):
    graph, name = Graph(), server.put_picture("fault.png", random_picture(800, 600), mask)
    if one_node:
        image, hole = graph.add("LoadImage", image=name)[:2]
        result = edit_node(graph, image, mask=hole, text=text)[0]
    else:
        result = edit_chain(graph, name, text=text)
    loader_node = next(node for node in graph.values() if node["class_type"] == "LoadFluxModel")
    loader_node["inputs"]["transformer"] = "flux1-dev.safetensors"  # had the loader run, its refusal would come first
    with pytest.raises(NodeError, match=message):
        pictures(server, graph, result)


def dev_graph(steps):
    graph = Graph()
    model, clip, _ = loader(graph, "flux1-dev")
    text = graph.add("EncodeT5CLIP", clip=clip, prompt="cancel", guidance=3.5, t5_length=512)[0]
    empty = graph.add("EmptySD3LatentImage", width=256, height=256, batch_size=1)[0]
    return graph, our_chain(graph, model, text, graph.add("PackLatent2x2", latent=empty)[0], steps)[0]


async def cancel_after_first_preview(server, graph):
    async with aiohttp.ClientSession() as http, http.ws_connect(server.url + "/ws?clientId=watcher") as events:
        reply = await http.post(server.url + "/prompt", json={"prompt": graph, "client_id": "watcher"})
        progress = []
        while (event := await events.receive(120)).type != aiohttp.WSMsgType.BINARY:
            progress += [message["data"] for message in [json.loads(event.data)] if message["type"] == "progress"]
        await http.post(server.url + "/interrupt")
        return (await reply.json())["prompt_id"], progress


def test_progress_preview_and_cancel_leave_the_next_run_right(server):
    (before,) = latents(server, *dev_graph(2))
    graph, latent = dev_graph(500)
    graph.add("SaveLatent", samples=latent, filename_prefix="cancelled")
    prompt_id, progress = asyncio.run(cancel_after_first_preview(server, graph))
    assert (progress[0]["value"], progress[0]["max"]) == (1, 500)
    assert server.wait(prompt_id)["status"]["messages"][-1][0] == "execution_interrupted"
    assert torch.equal(*latents(server, *dev_graph(2)), before)


def test_200_queued_edits_reload_nothing_and_keep_memory_flat(server):
    name = server.put_picture("small.png", random_picture(64, 32), box_mask(64, 32, 8, 8, 56, 24))

    def queue(number):
        graph = Graph()
        model, clip, vae = loader(graph)
        image, mask = graph.add("LoadImage", image=name)[:2]
        glyph = graph.add("EmptyImage", width=64, height=32, batch_size=1, color=number % 100)[0]
        inputs = {"vae": vae, "image": image, "mask": mask, "glyph": glyph, "adapter": MINIATURE, "strength": 1.0}
        text = graph.add("EncodeT5CLIP", clip=clip, prompt=f"that reads {number} .", guidance=3.5, t5_length=16)[0]
        latent, _ = our_chain(graph, model, text, graph.add("FluxTextCondition", **inputs)[0], steps=1)
        graph.add("PreviewImage", images=graph.add("VAEDecodeFlux", vae=vae, latent=latent)[0])
        return server.queue(graph)

    def memory_after(numbers):
        ended = [server.wait(prompt_id) for prompt_id in [queue(number) for number in numbers]]
        assert all(entry["status"]["status_str"] == "success" for entry in ended)
        assert "1" in dict(ended[-1]["status"]["messages"])["execution_cached"]["nodes"]  # the loader
        return psutil.Process(server.process.pid).memory_info().rss

    settled = memory_after(range(20))
    assert memory_after(range(20, 220)) - settled < 40 * 2**20
    assert "memory leak" not in server.log
