"""A project file, read and checked, and the places that it names."""

import hashlib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from dpops.arguments import local_path
from dpops.errors import InputError, error_listing
from dpops.ledger.backends.address import anchored
from dpops.project.settings import Settings
from dpops.sources.files import matching

LEDGER_VARIABLE = "DPOPS_LEDGER"


class Feed(Protocol):
    """Rows that an orchestrator hands over, in place of the files that `[data] path` names."""

    def marks(self) -> list[tuple[str, int]]:
        """Names and times that change when the rows do. Never a size or a digest of them."""

    def read(self) -> list[Any]:
        """The rows, as `dpops.data.files.Frame`s."""


@dataclass(frozen=True)
class Project:
    file: Path
    settings: Settings
    ledger_url: str = field(repr=False)
    feed: Feed | None = None
    # If given, these stand in for whatever `[data] path` matches by now.
    files: tuple[Path, ...] = ()

    @classmethod
    def load(cls, file: str | os.PathLike[str], ledger: str | None = None) -> "Project":
        """Read the file. `ledger` overrides DPOPS_LEDGER, which overrides the file."""
        path = Path(file).expanduser().absolute()
        path = path / "dpops.toml" if path.is_dir() else path
        settings = _read(path)
        url = ledger or os.environ.get(LEDGER_VARIABLE)
        url = url or anchored(settings.ledger or "sqlite:///.dpops/ledger.db", path.parent)
        return cls(path, settings, url)

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def serving(self) -> Path:
        return self.place(local_path(self.settings.deploy.path, "[deploy] path")) / self.name

    @property
    def cycle_share(self) -> float:
        return 1 / self.settings.budget.cycles

    @property
    def charge_details(self) -> dict[str, Any]:
        """What each of the project's charges says of itself."""
        return {"purpose": self.settings.purpose, "source": self.settings.data.source or self.name}

    def place(self, path: str) -> Path:
        return self.file.parent / os.path.expanduser(path)

    def data_files(self) -> list[Path]:
        if self.files:
            return list(self.files)
        pattern = local_path(self.settings.data.path, "[data] path")
        if not (files := matching(pattern, self.file.parent)):
            raise InputError(
                f'[data] path = "{pattern}" matches no file from {self.file.parent}.\n'
                '  Put the data there, or give a file or a pattern such as "data/*.csv".'
            )
        return files

    def builder(self) -> tuple[Path, str] | None:
        """The file and function that `[model] build` names."""
        if not self.settings.model.build:
            return None
        name, _, function = self.settings.model.build.rpartition(":")
        if not self.place(name).is_file():
            raise InputError(f"[model] build names {self.place(name)}, which does not exist.")
        return self.place(name), function

    def architecture(self) -> str:
        if builder := self.builder():
            return f"{builder[1]} {hashlib.sha256(builder[0].read_bytes()).hexdigest()}"
        return f"hidden {list(self.settings.model.hidden)}"

    def fingerprint(self) -> str:
        """Changes when training again could give another model.

        It covers the files' names and times, and not their sizes or contents, which would be
        exact figures of the data.
        """
        # Defaults are left out, so that a release with a new setting retrains nothing.
        settings = self.settings.model_dump(
            include={"data", "label", "features", "training"},
            exclude={"data": {"path", "source", "files_differ"}},
            exclude_defaults=True,
        )
        settings["features"] = sorted(settings["features"].items())
        if self.feed:
            files = sorted(self.feed.marks())
        else:
            files = sorted((file.name, file.stat().st_mtime_ns) for file in self.data_files())
        return hashlib.sha256(repr((settings, self.architecture(), files)).encode()).hexdigest()


def _read(path: Path) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(
            f"Cannot read the project file {path}: {error.strerror}.\n"
            "  Run dpops in the project's folder, or name the file with -p."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise error_listing(f"{path} cannot be used:", problems(error)) from None


def problems(error: ValidationError) -> list[str]:
    return [_problem(detail) for detail in error.errors()]


def _problem(detail: Mapping[str, Any]) -> str:
    where = ".".join(str(part) for part in detail["loc"] if part != "")
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if detail["type"] == "missing":
        message = "is required"
    elif detail["type"] == "string_pattern_mismatch":
        message = "may hold only letters, digits, dots, hyphens and underscores"
    elif detail["type"] == "float_type":
        message = "should be a number, without quotes"
    return f"{where}: {message}" if where else message
