import io
import json
import os
import struct
import subprocess
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from edge_offload.media.encodings import BadImage, from_message

COLOURS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (120, 120, 120)]], np.uint8)
BGR = COLOURS.repeat(16, axis=0).repeat(24, axis=1)
GREY = cv2.cvtColor(BGR, cv2.COLOR_BGR2GRAY)


def raw(encoding, array, padding=0, big=False, height=32):
    rows = array.astype(array.dtype.newbyteorder(">" if big else "<")).reshape(len(array), -1)
    rows = np.pad(np.ascontiguousarray(rows).view(np.uint8), ((0, 0), (0, padding)))
    fields = {"width": 48, "height": height, "step": rows.shape[1], "is_bigendian": big}
    return SimpleNamespace(encoding=encoding, data=rows.tobytes(), **fields)


def bayer(pattern):
    mosaic = np.zeros((32, 48), np.uint8)
    for place, colour in enumerate(pattern):
        cell = slice(place // 2, None, 2), slice(place % 2, None, 2)
        mosaic[cell] = BGR[cell][..., "bgr".index(colour)]
    return mosaic


def yuv(order):
    planes = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420)
    y, u, v = planes[:32], planes[32:40].reshape(16, 24), planes[40:].reshape(16, 24)
    if len(order) == 2:
        return np.vstack([y, np.dstack([{"u": u, "v": v}[c] for c in order]).reshape(16, 48)])
    parts = {"y": y[:, ::2], "u": u.repeat(2, axis=0), "v": v.repeat(2, axis=0)}
    return np.dstack([parts[c] for c in order])


ARRAYS = {
    "bgr8": BGR,
    "8UC3": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA),
    "rgba8": cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA),
    "mono8": GREY,
    "8UC1": GREY,
    "mono16": GREY.astype(np.uint16) * 256,
    "bgr16": BGR.astype(np.uint16) * 256,
    "rgb16": BGR[..., ::-1].astype(np.uint16) * 256,
    **{f"bayer_{pattern}8": bayer(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_rggb16": bayer("rggb").astype(np.uint16) * 256,
    "yuv422": yuv("uyvy"),
    "uyvy": yuv("uyvy"),
    "yuv422_yuy2": yuv("yuyv"),
    "yuyv": yuv("yuyv"),
    "nv12": yuv("uv"),
    "nv21": yuv("vu"),
}


def centres(pixels):
    return pixels[8::16, 12::24].astype(int)


@pytest.mark.parametrize("encoding", ARRAYS)
@pytest.mark.parametrize(("padding", "big"), [(0, False), (6, False), (0, True)])
def test_every_encoding_gives_the_picture(encoding, padding, big):
    pixels = from_message(raw(encoding, ARRAYS[encoding], padding, big)).pixels
    wanted = np.dstack([GREY] * 3) if "mono" in encoding or encoding == "8UC1" else BGR
    assert pixels.shape == BGR.shape
    assert np.abs(centres(pixels) - centres(wanted)).max() <= 3


@pytest.mark.parametrize("name", ["jpeg", "jpg", "png", "rgb8; jpeg compressed bgr8", ""])
def test_compressed_images(name):
    data = cv2.imencode(".png" if name == "png" else ".jpg", BGR)[1].tobytes()
    pixels = from_message(SimpleNamespace(format=name, data=data)).pixels
    assert np.abs(centres(pixels) - centres(BGR)).max() <= 6


@pytest.mark.parametrize("name", ["16UC1", "32FC1", "martian", "16UC1; compressedDepth", "h264"])
def test_other_encodings_are_named(name):
    compressed = name in ("16UC1; compressedDepth", "h264")
    message = SimpleNamespace(format=name, data=b"x") if compressed else raw(name, GREY)
    with pytest.raises(BadImage, match=name):
        from_message(message)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": b"short"}, "5 bytes"),
        ({"width": 0}, "empty"),
        ({"step": 4}, "step 4"),
        ({"width": 60_000, "height": 60_000}, "limit"),
    ],
)
def test_broken_images(change, cause):
    with pytest.raises(BadImage, match=cause):
        from_message(SimpleNamespace(**vars(raw("bgr8", BGR)) | change))


def test_a_corrupt_jpeg():
    data = cv2.imencode(".jpg", BGR)[1].tobytes()
    for broken in (data[:-60], data[:30], b""):
        with pytest.raises(BadImage):
            from_message(SimpleNamespace(format="jpeg", data=broken))


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_small_file_that_claims_many_pixels(side):
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG")
    data = bytearray(file.getvalue())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(BadImage, match="limit of 40,000,000 pixels"):
        from_message(SimpleNamespace(format="png", data=bytes(data)))


@pytest.mark.parametrize(
    "name", [name for name in ARRAYS if not name.startswith(("y", "uy", "nv"))]
)
def test_a_single_pixel(name):
    message = raw(name, ARRAYS[name][:1, :1], height=1)
    message.width = 1
    assert from_message(message).resized(4, 2).shape == (2, 4, 3)


REFERENCE = """
import json, sys, cv_bridge
from sensor_msgs.msg import Image
for line in sys.stdin:
    fields = json.loads(line)
    image = Image(**{**fields, "data": bytes.fromhex(fields["data"])})
    print(cv_bridge.CvBridge().imgmsg_to_cv2(image, "bgr8").tobytes().hex())
"""


def test_agreement_with_cv_bridge():
    """On noise, so that every pixel and every byte counts."""
    python, clean = "/usr/bin/python3", {"PATH": os.defpath}
    check = [python, "-c", "import cv_bridge, sensor_msgs.msg"]
    if (
        not os.path.exists(python)
        or subprocess.run(check, env=clean, capture_output=True).returncode
    ):
        pytest.skip("the system's Python has no cv_bridge (python3-cv-bridge, python3-sensor-msgs)")
    random, messages = np.random.default_rng(0), []
    for name, like in ARRAYS.items():
        if name.startswith(("bgr", "rgb", "mono", "bayer")) or name == "yuv422":
            noise = random.integers(0, np.iinfo(like.dtype).max, like.shape, like.dtype)
            messages.append(raw(name, noise))
    lines = "".join(json.dumps(vars(m) | {"data": m.data.hex()}) + "\n" for m in messages)
    done = subprocess.run(
        [python, "-c", REFERENCE], input=lines, env=clean, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for message, line in zip(messages, done.stdout.split(), strict=True):
        theirs = np.frombuffer(bytes.fromhex(line), np.uint8).astype(int)
        difference = np.abs(from_message(message).pixels.ravel() - theirs).max()
        assert difference <= message.encoding.endswith("16"), message.encoding
