"""All that can be checked before a charge. Nothing read here is kept or shown."""

from dpops.data.checks import check_contents
from dpops.data.table import Table
from dpops.gate.publish import check_writable
from dpops.project.project import Project
from dpops.project.schema import Schema


def checked_table(project: Project, schema: Schema) -> Table:
    data = project.settings.data
    rows = project.feed.read() if project.feed else project.data_files()
    table = Table(rows, data, schema.features, schema.label, data.person)
    check_contents(table, schema.label)
    return table


def preflight(project: Project, schema: Schema) -> tuple[Table, str | None]:
    """Raises at a mistake. Gives the rows, and perhaps a note on the model."""
    check_writable(project.serving)
    table = checked_table(project, schema)

    # Imported last, so that a mistake in a file is reported without waiting for TensorFlow.
    from dpops.learners.dp_sgd.checks import slow_layers_warning
    from dpops.learners.dp_sgd.encoder import NetworkEncoder
    from dpops.learners.dp_sgd.export_checks import check_tabular_export
    from dpops.learners.dp_sgd.tabular import project_step

    encoder = NetworkEncoder(schema)
    model = project_step(project, encoder).learner.model
    if project.builder():
        check_tabular_export(model, encoder)
    return table, slow_layers_warning(model)
