from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from probgan_tf.storage.files import atomic_write


def test_atomic_write_supports_two_threads_on_one_path():
    def write_in_thread():
        with atomic_write(Path("x")) as file:
            file.write(b"inner")

    with atomic_write(Path("x")) as file, ThreadPoolExecutor(1) as pool:
        pool.submit(write_in_thread).result()
        file.write(b"outer")
    assert Path("x").read_bytes() == b"outer"
