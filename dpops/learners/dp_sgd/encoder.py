"""TensorFlow operations that encode columns as a network's inputs, in training and serving.

Rows are held as `dpops.data.encoding` gives them, and are expanded only within a batch.
"""

from collections.abc import Hashable, Mapping

import numpy as np

from dpops.data import values
from dpops.data.encoding import BUCKETS, Encoder
from dpops.learners.dp_sgd.backend import tf

# A number with no range is scaled by asinh. This limit on the result covers about ±11,000.
_ASINH_LIMIT = 10.0


def _canonical(text: tf.Tensor) -> tf.Tensor:
    text = tf.strings.lower(tf.strings.regex_replace(text, values.OUTER_SPACE, ""), "utf-8")
    return tf.strings.regex_replace(text, values.WHOLE_NUMBER, values.PLAIN_WHOLE_NUMBER)


def _position(text: tf.Tensor, among: tuple[str, ...]) -> tf.Tensor:
    """Each value's place in the list, or the list's length if it is not there."""
    listed = _canonical(tf.constant(among, tf.string))
    _, ids = tf.unique(tf.concat([listed, text], 0))
    places = tf.math.unsorted_segment_min(tf.range(tf.size(ids)), ids, tf.size(ids))
    return tf.minimum(tf.gather(places, ids[len(among) :]), len(among))


class NetworkEncoder(Encoder):
    """An `Encoder` that also expands numbers and slots into a network's input vector."""

    @property
    def inputs(self) -> list[Hashable]:
        """A key for each network input. Equal keys mean the same input, in any model."""
        forms = ("line", "root", "missing")
        return [
            *((name, self.schema.range_of(name), f) for f in forms for name in self.numbers),
            *((name, slot) for name in self.texts for slot in self.slot_names(name)),
        ]

    def slot(self, name: str, raw: tf.Tensor) -> tf.Tensor:
        """Compute `Encoder.slots` with TensorFlow operations, which an exported model can run."""
        distinct, codes = tf.unique(raw)
        text, declared = _canonical(distinct), self.declared_values(name)
        markers = ("", *self.schema.missing)
        missing = _position(text, markers) < len(markers)
        if declared:
            slots = _position(text, declared)
            if self.schema.listed_before_missing:
                missing &= tf.equal(slots, len(declared))
        else:
            slots = tf.cast(tf.strings.to_hash_bucket_fast(text, BUCKETS), tf.int32)
        return tf.gather(tf.where(missing, len(self.slot_names(name)) - 1, slots), codes)

    def expand(self, numbers: tf.Tensor, slots: tf.Tensor) -> tf.Tensor:
        """Build the input matrix: three inputs per number, and a one-hot vector per text."""
        parts = self._encode_numbers(numbers) if self.numbers else []
        for i, name in enumerate(self.texts):
            parts.append(tf.one_hot(tf.cast(slots[:, i], tf.int32), len(self.slot_names(name))))
        return tf.concat(parts, axis=1)

    def from_raw(self, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Build the input matrix from raw columns, as a served model receives them."""

        def stacked(parts: list[tf.Tensor]) -> tf.Tensor:
            return tf.stack(parts, axis=1) if parts else None

        return self.expand(
            stacked([columns[name] for name in self.numbers]),
            stacked([self.slot(name, columns[name]) for name in self.texts]),
        )

    def _encode_numbers(self, numbers: tf.Tensor) -> list[tf.Tensor]:
        """Encode each number as its position in its range, the root of that, and a missing flag.

        The square root spreads out the small counts and amounts that most rows have. The first two
        run from -1 to 1, and are 0 when the number is missing.
        """
        missing = tf.math.is_nan(numbers)
        for marker in self.missing_numbers:
            missing |= tf.equal(numbers, marker)
        ranges = [self.schema.range_of(name) for name in self.numbers]
        if None in ranges:
            numbers = tf.where([r is None for r in ranges], tf.asinh(numbers), numbers)
        low, high = np.array([r or (-_ASINH_LIMIT, _ASINH_LIMIT) for r in ranges]).T
        offset = tf.where(missing, 0.0, numbers - low.astype(np.float32))
        place = tf.clip_by_value(offset / (high - low).astype(np.float32), 0.0, 1.0)
        present = tf.cast(~missing, tf.float32)
        return [present * (2 * place - 1), present * (2 * tf.sqrt(place) - 1), 1 - present]
