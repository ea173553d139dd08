"""Loads and validates a project file, and resolves the paths in it."""

import hashlib
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dpops.arguments import local_path
from dpops.errors import InputError, error_listing
from dpops.ledger.backends.address import anchored
from dpops.ledger.charges import Details
from dpops.project.settings import Settings
from dpops.project.sites import kept_for_failures
from dpops.stores.login import NO_LOGIN, Login

LEDGER_VARIABLE = "DPOPS_LEDGER"


@dataclass(frozen=True)
class Project:
    """A loaded project file: its path, its settings, and the secrets that are not in it."""

    file: Path
    settings: Settings
    ledger_url: str = field(repr=False)
    data_login: Login = NO_LOGIN
    deploy_login: Login = NO_LOGIN
    mlflow_login: Login = NO_LOGIN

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
        """The folder that the project's models are deployed to, if `[deploy] path` is local."""
        return self.place(local_path(self.settings.deploy.path, "[deploy] path")) / self.name

    @property
    def cycle_share(self) -> float:
        cycles = self.settings.budget.cycles
        return 1 / (cycles + kept_for_failures(cycles) if self.settings.sites else cycles)

    @property
    def charge_details(self) -> Details:
        """The purpose and source that are recorded on each of the project's charges."""
        return {"purpose": self.settings.purpose, "source": self.settings.data.source or self.name}

    def place(self, path: str) -> Path:
        """Resolve a path from the project file, relative to that file's folder."""
        return self.file.parent / os.path.expanduser(path)

    def fingerprint(self, architecture: str, versions: Iterable[tuple[str, int]]) -> str:
        """A hash that changes when training again could give another model.

        Args:
            architecture: The learner's description of its model.
            versions: The name and version of each partition of the data.
        """
        settings = self._dumped("data", "label", "features", "training")
        of_model = {"calibrate", "teachers", "queries"}
        settings |= self.settings.model.model_dump(include=of_model, exclude_defaults=True)
        return hashlib.sha256(repr((settings, architecture, sorted(versions))).encode()).hexdigest()

    def reading_fingerprint(self) -> str:
        """A hash that changes when the same files could give other rows or values."""
        return hashlib.sha256(repr(self._dumped("data", "label", "features")).encode()).hexdigest()

    def _dumped(self, *sections: str) -> dict[str, Any]:
        # Defaults are left out, so that a dpops version that adds a setting causes no retraining.
        settings = self.settings.model_dump(
            include=set(sections),
            exclude={"data": {"path", "url", "table", "source", "files_differ", "probe"}},
            exclude_defaults=True,
        )
        settings["features"] = sorted(settings["features"].items())
        if "dates" in settings["data"]:
            settings["data"]["dates"] = sorted(settings["data"]["dates"].items())
        return settings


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
    """Return a readable message for each problem in a pydantic validation error."""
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
