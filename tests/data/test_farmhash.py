import random

from dpops.data.farmhash import fingerprint64
from dpops.learners.saved_model.backend import tf


def test_a_fingerprint_is_tensorflow_s_at_every_length():
    randbytes = random.Random(0).randbytes
    texts = [text for size in range(330) for text in (randbytes(size), b"\xff" * size)]
    expected = [int.from_bytes(row.tobytes(), "little") for row in tf.fingerprint(texts).numpy()]
    assert list(map(fingerprint64, texts)) == expected
