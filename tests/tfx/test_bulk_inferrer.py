"""TFX's own BulkInferrer scores ExampleGen's records with a model that dpops exported."""

import csv
import io
from pathlib import Path

import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2
from tfx import v1 as tfx

import dpops_tfx
from tests.tfx.pipelines import example_gen, pipeline_of, run, up_to_the_gate


def test_the_bulk_inferrer_gives_the_scores_that_predict_gives(clinic):
    # With these cells, CsvExampleGen stores the doses as text and some ages as absent.
    with (file := clinic.folder / "visits/1.csv").open("a") as visits:
        visits.write("4001,,?,full,north,yes\n")
    clinic.ready()
    source = example_gen(clinic)
    ours, ends = up_to_the_gate(clinic, source.outputs["examples"])
    inferrer = tfx.components.BulkInferrer(
        examples=source.outputs["examples"],
        model_spec=tfx.proto.ModelSpec(model_signature_name=["serving_examples"]),
        **ends,
    )
    pusher = dpops_tfx.GatedPusher(clinic.file, **ends)
    results = run(pipeline_of(clinic, [source, *ours, pusher, inferrer]))["InferenceResult"]

    found, files = {}, [str(log) for log in Path(results["uri"]).glob("prediction_logs*")]
    for record in tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator():
        log = prediction_log_pb2.PredictionLog.FromString(record).predict_log
        example = tf.train.Example.FromString(log.request.inputs["examples"].string_val[0])
        patient = example.features.feature["patient"].int64_list.value[0]
        found[str(patient)] = tf.make_ndarray(log.response.outputs["score"]).item()
    predicted = csv.DictReader(io.StringIO(clinic("predict", file).out))
    assert len(found) == 4001
    assert found == pytest.approx({r["patient"]: float(r["score"]) for r in predicted}, abs=1e-5)
