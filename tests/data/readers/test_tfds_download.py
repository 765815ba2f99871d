import http.server
import threading

import numpy as np
import pytest
import tensorflow_datasets as tfds

from probgan_tf.data.loading import read_dataset


@pytest.mark.slow
def test_download_retries_transient_failures_without_a_progress_bar(monkeypatch, capsys):
    status_codes = [503, 503, 503, 200]

    class FlakyHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status_codes.pop(0))
            self.end_headers()
            self.wfile.write(b"1 2\n3 4\n")

    class FlakyVectors(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"x": tfds.features.Tensor(shape=(2,), dtype=np.float64)}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, manager):
            path = manager.download(f"http://127.0.0.1:{server.server_port}/vectors.txt")
            return {"train": self._generate_examples(path)}

        def _generate_examples(self, path):
            return enumerate({"x": row} for row in np.loadtxt(path))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), FlakyHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            dataset = read_dataset("tfds:flaky_vectors", data_dir="tfds")
        finally:
            server.shutdown()
    assert sorted(dataset.examples.tolist()) == [[1, 2], [3, 4]]
    assert not status_codes
    assert "\r" not in capsys.readouterr().err
