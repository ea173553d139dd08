"""A whole learner in one file, with no TensorFlow: naive Bayes from noised histograms.

Importing this module registers it as `[model] kind = "toy"`. Tests of the workflow use it, because
it trains in milliseconds. A learner that ships must import NumPy only inside its methods, as
`DpSgdLearner` does.
"""

import json

import numpy as np
from scipy.special import expit, logit, softmax

from dpops.accounting.mechanisms import Gaussian
from dpops.data.encoding import Encoder
from dpops.kinds.model import ModelKind
from dpops.learners.base import LEARNERS, FitResult, StoredModel
from dpops.ledger.stored_results import Check, TrainingAudit
from dpops.measure.ranges import estimate_count_and_scales
from dpops.measure.score_calibration import fit_calibration
from dpops.project.card import TableCard
from dpops.targets.artifact import Artifact

LEARNERS["toy"] = "tests.toy_learner:ToyLearner"
BINS = 9


class ToyLearner:
    extra = "data"
    audits = frozenset({"attacks", "trainer"})
    produces = ModelKind()
    uses_bins = False
    fewest_people = 0

    def __init__(self, project):
        self._steps = project.settings.training.steps

    def mechanism(self):
        return Gaussian(noise_multiplier=1, count=self._steps)

    def other_mechanisms(self, searches):
        return {}

    def architecture(self):
        return "naive Bayes"

    def check(self, schema):
        return []

    def can_start_from(self, card, schema):
        return card.table_schema.features == schema.features

    def fit(self, run):
        """Each step counts people by their label and by one feature, which take turns."""
        found = estimate_count_and_scales(run.rows, run.schema, run.noise)
        schema = found.scaled
        rows, quota = run.rows.one_for_each_person(), run.noise.histograms("training")
        bins, label = binned(schema, rows.columns, len(rows.labels)), schema.label
        classes = rows.labels > np.mean(label.range) if label.range else rows.labels
        counts = np.zeros((len(bins), BINS, len(label.names) or 2))
        counts += ToyLearner.load(run.parent).counts if run.parent else 0
        steps = quota.left
        for step in range(steps):
            of_feature = counts[step % len(bins)]
            cells = bins[step % len(bins)] * of_feature.shape[1] + classes.astype(int)
            of_feature += quota.histogram(cells, of_feature.size).counts.reshape(of_feature.shape)
            if run.progress:
                run.progress(step + 1, steps)
        card = TableCard(
            learner="toy",
            table_schema=schema,
            architecture=self.architecture(),
            people=found.people,
            warm_start=run.parent and run.parent.artifact.digest,
        )
        artifact = Artifact.from_files({"counts.json": json.dumps(counts.tolist()).encode()})
        if "calibration" in run.noise:
            line = fit_calibration(ToyPredictor(StoredModel(artifact, card)), run.rows, run.noise)
            card = card.model_copy(update={"calibration": line})
        audit = TrainingAudit(direct=[Check(name="steps", passed=quota.left == 0, detail="")])
        return FitResult(StoredModel(artifact, card), audit)

    @staticmethod
    def load(model):
        return ToyPredictor(model)


class ToyPredictor:
    def __init__(self, model):
        self._schema, self._calibration = model.card.table_schema, model.card.calibration
        self.counts = np.array(json.loads(model.artifact.files()["counts.json"]))
        self.finite = bool(np.isfinite(self.counts).all())

    def predict(self, columns, rows):
        counts, label = np.maximum(self.counts, 0) + 50, self._schema.label
        likelihoods = np.log(counts / counts.sum(axis=1, keepdims=True))
        bins = binned(self._schema, columns, rows)
        evidence = sum(table[found] for table, found in zip(likelihoods, bins, strict=True))
        chances = softmax(evidence + np.log(counts.sum(axis=(0, 1))), axis=1)
        if label.classes:
            names = np.array([name.encode() for name in label.classes])[chances.argmax(axis=1)]
            return {"score": chances.max(axis=1), "probabilities": chances, "prediction": names}
        if self._calibration:
            return {"score": expit(np.polyval(self._calibration, logit(chances[:, 1])))}
        return {"score": chances @ np.array(label.range or (0, 1))}


def binned(schema, columns, rows):
    """Each feature's bin for each row. A missing number has the last bin."""
    encoder = Encoder(schema)
    numbers, slots = encoder.encode(columns, rows)
    edges = (np.linspace(*schema.range_of(name) or (0, 1), BINS)[1:-1] for name in encoder.numbers)
    of_numbers = [
        np.where(np.isnan(column), BINS - 1, np.digitize(column, inner))
        for column, inner in zip(numbers.T, edges, strict=True)
    ]
    return [*of_numbers, *(slots.T.astype(int) % BINS)]
