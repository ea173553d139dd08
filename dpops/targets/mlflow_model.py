"""Lays an export out as an MLflow model, with the `python_function` flavour.

dpops is on no package index, so a requirement by that name could install a stranger's package. The
model carries dpops's source instead, and requires only what dpops does.
"""

import json
import platform
import zipfile
from importlib.resources import files
from pathlib import Path

from dpops import extras
from dpops.targets.artifact import Artifact

# The folder of the export itself, whose digest the ledger knows.
EXPORT = "data"
_LOADER = "dpops_loader"


def write_model(artifact: Artifact, folder: Path) -> None:
    artifact.unpack(folder / EXPORT)
    package = Path(str(files("dpops")))
    (code := folder / "code").mkdir()
    (code / f"{_LOADER}.py").write_bytes((package / "integrations/mlflow_loader.py").read_bytes())
    with zipfile.ZipFile(
        code / "dpops.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
    ) as archive:
        for file in sorted(package.rglob("*.py")):
            archive.write(file, file.relative_to(package.parent))

    extra = "train" if (folder / EXPORT / "saved_model.pb").exists() else "data"
    required = ["mlflow", *extras.requirements(), *extras.requirements(extra)]
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in required))
    python = platform.python_version()
    flavour = {
        "loader_module": _LOADER,
        "code": code.name,
        "data": EXPORT,
        "python_version": python,
        "env": {"virtualenv": "python_env.yaml", "conda": "conda.yaml"},
    }
    described = {
        "MLmodel": {"flavors": {"python_function": flavour}},
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "name": "dpops",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": required}],
        },
    }
    for name, content in described.items():
        (folder / name).write_text(json.dumps(content, indent=2))  # JSON is valid YAML.
