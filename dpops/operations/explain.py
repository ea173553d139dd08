"""What each feature does to a model's score. It reads the model alone, so it is free."""

import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dpops.cycle.lookup import table_model
from dpops.data.columns import Column, Text
from dpops.data.encoding import Encoder
from dpops.data.in_memory import raw_columns
from dpops.errors import InputError
from dpops.learners.base import StoredModel
from dpops.measure.partial_dependence import partial_dependence
from dpops.measure.predictions import log_odds
from dpops.monitoring.explanation import Explanation, FeatureEffect, Point
from dpops.noise.histogram import Floats
from dpops.project.effects import Effect, stored_effects
from dpops.project.project import Project
from dpops.project.schema import Columns, Schema, listed_values
from dpops.project.section import casefolded, suggestion


def explain(project: Project, name: str | None, asked: Sequence[str] = ()) -> Explanation:
    """Explain the serving model, or the named one.

    Args:
        asked: Features to keep, each as FEATURE or, for one value of it, as FEATURE=VALUE.
    """
    stored = table_model(project, name, or_unshipped=True, revealing=True)
    _ = stored.card.table_schema.predicted
    effects = stored_effects(stored.artifact.files()) or _by_scoring(stored)
    whole = Explanation.of(stored.artifact.digest, schema := stored.card.table_schema, effects)
    chosen = [_chosen(whole, effects, schema, one) for one in asked]
    return replace(whole, features=chosen or whole.features)


def _chosen(
    whole: Explanation, effects: Sequence[Effect], schema: Schema, asked: str
) -> FeatureEffect:
    features = {casefolded(of.feature): of for of in whole.features}
    if found := features.get(casefolded(asked)):
        return found
    name, _, value = asked.partition("=")
    if not (found := features.get(casefolded(name))):
        close = suggestion(name, list(schema.features))
        raise InputError(f'The model has no feature "{name}"{close}.')
    effect = next(effect for effect in effects if effect.feature == found.feature)
    if effect.edges is None:
        # A hashed category has a cell for each bucket, and one for a missing value.
        cell = Encoder(schema, len(effect.changes) - 1).slots(
            effect.feature, [unicodedata.normalize("NFC", value)]
        )[0]
        if found.kind == "listed" and cell == len(found.points) - 2:
            value += " (not listed)"
    else:
        reading = Columns(features={name: "number"}, missing=schema.missing)
        number = np.asarray(raw_columns({name: [value]}, reading)[name])[0]
        cell = -1 if np.isnan(number) else bisect_left(effect.edges, number)
    return replace(found, points=[Point(value, effect.changes[cell])])


def _by_scoring(stored: StoredModel) -> list[Effect]:
    """The effects of a model whose export holds none, such as one of version 0.1.0."""
    encoder, predictor = Encoder(stored.card.table_schema), stored.load()
    texts = {name: _text_of_each_slot(encoder, name) for name in encoder.texts}

    def margins(numbers: NDArray[np.float32], slots: NDArray[np.int16]) -> Floats:
        columns: dict[str, Column] = dict(zip(encoder.numbers, numbers.T, strict=True))
        columns |= {name: Text(texts[name], of) for name, of in zip(texts, slots.T, strict=True)}
        answers = predictor.predict(columns, len(numbers))
        if "probabilities" in answers:
            logs = np.log(np.maximum(answers["probabilities"], 1e-12, dtype=np.float64))
            return np.asarray(logs - logs.mean(axis=1, keepdims=True))
        scores = answers["score"].astype(np.float64)
        return scores if encoder.schema.predicted.range else log_odds(scores)

    return partial_dependence(encoder, margins)


def _text_of_each_slot(encoder: Encoder, name: str) -> NDArray[np.object_]:
    others = (f"value {number}" for number in range(20 * encoder.buckets))
    tried = ["", *listed_values(encoder.schema.features[name]), *others]
    found = np.full(len(encoder.slot_names(name)), "", object)
    found[encoder.slots(name, tried)] = tried
    return found
