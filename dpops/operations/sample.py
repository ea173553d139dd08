"""Draws rows from a deployed generator. It reads no data, and is free."""

import shutil
import tempfile
from pathlib import Path

from dpops import arguments
from dpops.cycle.lookup import table_model
from dpops.data.synthetic_files import write_csv, write_parquet
from dpops.errors import InputError
from dpops.learners.synthetic.generator import MAX_ROWS, RowGenerator
from dpops.project.project import Project
from dpops.sources.files import protected_files
from dpops.spreadsheets import escape_formula


def sample(
    project: Project, rows: int, output: Path, version: str | None = None
) -> tuple[str, bool]:
    """Write new rows to a new file, whose name gives its format.

    Returns:
        The generator's digest, and whether any name or value had to be escaped for spreadsheets.
    """
    rows = arguments.whole_number("--rows", rows, 1, MAX_ROWS)
    if (form := output.suffix.lower()) not in (".csv", ".parquet"):
        raise InputError(f"The name of the output must end in .csv or .parquet, unlike {output}.")
    stored = table_model(project, version, revealing=True)
    if not isinstance(generator := stored.load(), RowGenerator):
        raise InputError("That model predicts a label. Rows are drawn from a [synthetic] project.")
    try:
        # The name is taken first, so that a file which cannot be written is refused at once.
        output.touch(exist_ok=False)
    except FileExistsError:
        raise InputError(f"{output} exists already, and stays as it is. Name a new file.") from None
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None
    try:
        if any(map(output.samefile, protected_files(project))):
            raise InputError(
                f"{output} matches [data] path, so the next cycle would take it for data. "
                "Name a file elsewhere."
            )
        _write(generator, rows, output, as_parquet=form == ".parquet")
    except BaseException as error:
        output.unlink()
        if isinstance(error, OSError):
            raise InputError(f"Cannot write {output}: {error.strerror}.") from None
        raise
    domains = generator.schema.domains or {}
    texts = [*domains, *(value for domain in domains.values() for value in domain.values or ())]
    return stored.artifact.digest, form == ".csv" and any(escape_formula(t) != t for t in texts)


def _write(generator: RowGenerator, rows: int, output: Path, *, as_parquet: bool) -> None:
    if as_parquet:
        with tempfile.TemporaryDirectory(prefix="dpops-sample-") as folder:
            shutil.copyfile(
                write_parquet(generator.schema, generator.draw(rows), Path(folder)), output
            )
    else:
        with output.open("w", newline="", encoding="utf-8") as file:
            write_csv(generator.schema, generator.draw(rows), file)
