"""From raw columns to a model's inputs. Training and the exported model run this same code.

A row is first made compact, a float or a slot for each feature, and is widened only within a
batch.
"""

from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import NDArray

from dpops.data import values
from dpops.data.table import Column, Text
from dpops.learners.dp_sgd.backend import tf
from dpops.project.card import Schema
from dpops.project.schema import DeclaredFeature, is_number

BUCKETS = 128
# With no range, a number is placed by its inverse hyperbolic sine, which this spans to ±11,000.
_UNRANGED = 10.0
Compact = tuple[NDArray[np.float32], NDArray[np.int16]]


def _canonical(text: tf.Tensor) -> tf.Tensor:
    text = tf.strings.lower(tf.strings.regex_replace(text, values.OUTER_SPACE, ""), "utf-8")
    return tf.strings.regex_replace(text, values.WHOLE_NUMBER, values.PLAIN_WHOLE_NUMBER)


def _position(text: tf.Tensor, among: tuple[str, ...]) -> tf.Tensor:
    """Each value's place in the list, or the list's length if it is not there."""
    listed = _canonical(tf.constant(among, tf.string))
    _, ids = tf.unique(tf.concat([listed, text], 0))
    places = tf.math.unsorted_segment_min(tf.range(tf.size(ids)), ids, tf.size(ids))
    return tf.minimum(tf.gather(places, ids[len(among) :]), len(among))


class Encoder:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        names = sorted(schema.features)
        self.numbers = [name for name in names if is_number(schema.features[name])]
        self.texts = [name for name in names if name not in self.numbers]

    def _slots(self, name: str) -> list[Hashable]:
        feature = self.schema.features[name]
        if isinstance(feature, DeclaredFeature) and feature.values:
            return [*(value.casefold() for value in feature.values), ("other",), ("missing",)]
        return [*range(BUCKETS), ("missing",)]

    @property
    def inputs(self) -> list[Hashable]:
        """What each of the model's inputs means; equal across models where the meaning is."""
        forms = ("line", "root", "missing")
        return [
            *((name, self.schema.range_of(name), f) for f in forms for name in self.numbers),
            *((name, slot) for name in self.texts for slot in self._slots(name)),
        ]

    def slot(self, name: str, raw: tf.Tensor) -> tf.Tensor:
        distinct, codes = tf.unique(raw)
        text, feature = _canonical(distinct), self.schema.features[name]
        markers = ("", *self.schema.missing)
        missing = _position(text, markers) < len(markers)
        if isinstance(feature, DeclaredFeature) and feature.values:
            slots = _position(text, feature.values)
            if self.schema.listed_before_missing:
                missing &= tf.equal(slots, len(feature.values))
        else:
            slots = tf.cast(tf.strings.to_hash_bucket_fast(text, BUCKETS), tf.int32)
        return tf.gather(tf.where(missing, len(self._slots(name)) - 1, slots), codes)

    def compact(self, columns: Mapping[str, Column], rows: int) -> Compact:
        numbers = np.empty((rows, len(self.numbers)), np.float32)
        slots = np.empty((rows, len(self.texts)), np.int16)
        for name, column in columns.items():
            if isinstance(column, Text):
                of_values = self.slot(name, tf.constant(column.values, tf.string)).numpy()
                slots[:, self.texts.index(name)] = of_values[column.codes]
            else:
                numbers[:, self.numbers.index(name)] = column
        return numbers, slots

    def expand(self, numbers: tf.Tensor, slots: tf.Tensor) -> tf.Tensor:
        parts = self._of_numbers(numbers) if self.numbers else []
        for i, name in enumerate(self.texts):
            parts.append(tf.one_hot(tf.cast(slots[:, i], tf.int32), len(self._slots(name))))
        return tf.concat(parts, axis=1)

    def from_raw(self, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        def side_by_side(parts: list[tf.Tensor]) -> tf.Tensor:
            return tf.stack(parts, axis=1) if parts else None

        return self.expand(
            side_by_side([columns[name] for name in self.numbers]),
            side_by_side([self.slot(name, columns[name]) for name in self.texts]),
        )

    def _of_numbers(self, numbers: tf.Tensor) -> list[tf.Tensor]:
        """A number's place in its range, and the root of that place, which spreads out the small
        counts and amounts that most rows have. Both run from -1 to 1, and are 0 when missing."""
        missing = tf.math.is_nan(numbers)
        for marker in marked_missing(self.schema):
            missing |= tf.equal(numbers, marker)
        ranges = [self.schema.range_of(name) for name in self.numbers]
        if None in ranges:
            numbers = tf.where([r is None for r in ranges], tf.asinh(numbers), numbers)
        low, high = np.array([r or (-_UNRANGED, _UNRANGED) for r in ranges]).T
        offset = tf.where(missing, 0.0, numbers - low.astype(np.float32))
        place = tf.clip_by_value(offset / (high - low).astype(np.float32), 0.0, 1.0)
        present = tf.cast(~missing, tf.float32)
        return [present * (2 * place - 1), present * (2 * tf.sqrt(place) - 1), 1 - present]


def marked_missing(schema: Schema) -> NDArray[np.float32]:
    """The markers of a missing value that are numbers, such as -1 or 999."""
    return np.array(values.numbers_among(schema.missing), np.float32)
