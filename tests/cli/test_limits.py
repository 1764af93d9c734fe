"""Past a limit, the command refuses without first asking for the memory that the job would need."""

import json
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image
from support.server import link_models

UNDER_A_CAP = """
import json, resource, sys
from flux_core import batch, cli, commands
in_use = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (in_use + 2**30,) * 2)
print([cli.main(command) for command in json.loads(sys.argv[1])])
"""


def png_claiming(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(100))) + chunk(b"IEND", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with Linux's RLIMIT_DATA")
def test_every_limit_refuses_under_a_memory_cap(models, tmp_path):
    link_models(tmp_path, models)
    region = {"text": "A", "polygon": [[10, 10], [90, 10], [90, 50], [10, 50]]}
    for name, regions in {"one": [region], "many": [region] * 5000, "long": [region | {"text": "A" * 10**6}]}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(regions))
    Image.new("RGB", (100, 100)).save(tmp_path / "small.png")
    (tmp_path / "huge.png").write_bytes(png_claiming(60_000))
    (tmp_path / "rows.csv").write_text("image,text,box\n" + "small.png,A,10 10 80 40\n" * 150_000)
    commands = [
        "edit huge.png --regions one.json -o a.png --demo",
        "edit small.png --regions many.json -o a.png --demo",
        "edit small.png --regions long.json -o a.png --demo",
        "edit small.png --regions one.json -o a.png --demo --steps 1000000000",
        "edit small.png --regions one.json -o a.png --demo --attempts 1000",
        "generate fox -o a.png --width 90000 --height 90000 --models models --transformer flux1-dev.safetensors",
        "batch rows.csv -o out --demo",
    ]
    script = [sys.executable, "-c", UNDER_A_CAP, json.dumps([command.split() for command in commands])]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout == f"{[2] * len(commands)}\n", done.stderr
    assert ["limit" in line for line in done.stderr.splitlines()] == [True] * len(commands), done.stderr
