import pytest
from tfx import v1 as tfx

from dpops import InputError
from dpops_tfx import check_pipeline, create_pipeline
from tests.tfx.pipelines import example_gen, pipeline_of, stock_pusher, up_to_the_gate


def analysis(clinic):
    source = example_gen(clinic)
    examples = source.outputs["examples"]
    statistics = tfx.components.StatisticsGen(examples)
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    transform = tfx.components.Transform(examples, schema.outputs["schema"], preprocessing_fn="a.b")
    return [source, statistics, schema, transform]


def named(pipeline):
    return {sentence.split()[0] for sentence in check_pipeline(pipeline)}


def test_only_example_gen_is_named_in_our_own_pipeline(clinic):
    assert named(create_pipeline(clinic.file)) == {"CsvExampleGen"}


def test_components_beside_the_model_are_named(clinic):
    theirs = analysis(clinic)
    examples = theirs[0].outputs["examples"]
    ours, ends = up_to_the_gate(clinic, examples)
    ours[0].add_upstream_node(theirs[1])  # An order of running carries no data.
    theirs += [tfx.components.Evaluator(examples, ends["model"])]
    pipeline = pipeline_of(clinic, [*theirs, *ours, stock_pusher(clinic.folder / "out", **ends)])
    assert named(pipeline) == {node.id for node in theirs}


@pytest.mark.parametrize("through_resolver", [False, True])
def test_a_transform_that_feeds_the_model_is_refused(clinic, through_resolver):
    theirs = analysis(clinic)
    examples = theirs[-1].outputs["transformed_examples"]
    if through_resolver:
        resolver = tfx.dsl.Resolver(
            tfx.dsl.experimental.LatestArtifactStrategy,
            examples=tfx.dsl.Channel(type=tfx.types.standard_artifacts.Examples),
        )
        theirs, examples = [*theirs, resolver], resolver.outputs["examples"]
    pipeline = pipeline_of(clinic, [*theirs, *up_to_the_gate(clinic, examples)[0]])
    with pytest.raises(InputError, match=r"(?s)StatisticsGen feeds.*Transform feeds"):
        check_pipeline(pipeline)


def test_a_stock_pusher_needs_the_blessing_and_a_folder_of_its_own(clinic):
    source = example_gen(clinic)
    ours, ends = up_to_the_gate(clinic, source.outputs["examples"])
    pusher = stock_pusher(clinic.serving, model=ends["model"])
    with pytest.raises(InputError, match=r"(?s)needs the blessing.*Give it another"):
        check_pipeline(pipeline_of(clinic, [source, *ours, pusher]))
