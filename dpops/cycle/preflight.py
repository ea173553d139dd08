"""All that can be checked before a charge. Nothing read here is kept or shown."""

from dpops.data.checks import check_contents
from dpops.data.table import Table
from dpops.project.card import Encoding
from dpops.project.project import Project
from dpops.release.publish import check_writable


def checked_table(project: Project, encoding: Encoding) -> Table:
    data = project.settings.data
    rows = project.feed.read() if project.feed else project.data_files()
    table = Table(rows, data, encoding.features, encoding.label, data.person)
    check_contents(table, encoding.label)
    return table


def preflight(project: Project, encoding: Encoding) -> tuple[Table, str | None]:
    """Raises at a mistake. Gives the rows, and perhaps a note on the model."""
    check_writable(project.serving)
    table = checked_table(project, encoding)

    # Imported last, so that a mistake in a file is reported without waiting for TensorFlow.
    from dpops.training.checks import on_the_general_path
    from dpops.training.encoder import Encoder
    from dpops.training.export_checks import check_tabular_export
    from dpops.training.tabular import project_step

    encoder = Encoder(encoding)
    model = project_step(project, encoder).learner.model
    if project.builder():
        check_tabular_export(model, encoder)
    return table, on_the_general_path(model)
