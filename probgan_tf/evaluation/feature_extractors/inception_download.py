"""Downloads, caches and verifies the official Inception graph of 2015-12-05."""

import hashlib
import http.client
import io
import tarfile
import urllib.request
import zlib
from pathlib import Path

from probgan_tf.errors import FeatureError
from probgan_tf.runtime.progress import track_progress
from probgan_tf.storage.files import atomic_write, get_cache_directory

URL = (
    "https://storage.googleapis.com/download.tensorflow.org/models/image/imagenet/"
    "inception-2015-12-05.tgz"
)
GRAPH_NAME = "classify_image_graph_def.pb"
SHA256 = "009d6814d1bc560d4e7b236e170e9b2d5ca6f4b57bd8037f6db05776204415c6"  # of the graph
_MAX_BYTES = 200_000_000  # twice the graph's size
_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 20


def read_inception_graph(local_path: Path | None) -> bytes:
    """Returns the serialised GraphDef from `local_path`, which is the archive or the graph file.

    If `local_path` is None, the graph comes from the cache, or is downloaded and cached.

    Raises:
        FeatureError: If the download fails, or the content is not the official graph.
    """
    if local_path is not None:
        with local_path.open("rb") as file:
            return _extract_official_graph(file.read(_MAX_BYTES), local_path)
    cache_path = get_cache_directory("inception") / GRAPH_NAME
    if cache_path.exists() and _is_official_graph(graph := cache_path.read_bytes()):
        return graph
    graph = _extract_official_graph(_download_archive(), URL)
    with atomic_write(cache_path) as file:
        file.write(graph)
    return graph


def _is_official_graph(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256


def _make_feature_error(cause: str) -> FeatureError:
    return FeatureError(
        f"{cause}\nDownload {URL} and give it as `feature_weights`. Or use "
        '`features="inception_torchvision"`, whose weights are on huggingface.co. Its FID and IS '
        "are not comparable with those of the official graph."
    )


def _download_archive() -> bytes:
    content = io.BytesIO()
    try:
        with (
            urllib.request.urlopen(URL, timeout=_TIMEOUT_SECONDS) as response,
            track_progress(None, "Inception", "B", total=response.length, unit_scale=True) as bar,
        ):
            while content.tell() < _MAX_BYTES and (chunk := response.read(_CHUNK_BYTES)):
                bar.update(content.write(chunk))
    except (OSError, http.client.HTTPException) as error:
        raise _make_feature_error(f"Cannot download the Inception graph: {error}") from None
    return content.getvalue()


def _extract_official_graph(content: bytes, source: Path | str) -> bytes:
    """Returns the graph that `content` is or contains. An archive is unpacked only in memory."""
    if _is_official_graph(content):
        return content
    try:
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            member = next(entry for entry in archive if Path(entry.name).name == GRAPH_NAME)
            file = archive.extractfile(member)
            graph = file.read(_MAX_BYTES) if file else b""
    except tarfile.TarError, EOFError, OSError, zlib.error, StopIteration:
        raise _make_feature_error(
            f"{source} is truncated, or is not the Inception archive or graph."
        ) from None
    if not _is_official_graph(graph):
        raise _make_feature_error(
            f"The graph in {source} does not have the official SHA-256, {SHA256}."
        )
    return graph
