"""Deliver the next quarter of the diabetes encounters to a project folder.

Data: Clore, Cios, DeShazo and Strack (2014), doi:10.24432/C5230J, CC BY 4.0.
"""

import argparse
import csv
import hashlib
import io
import os
import shutil
import sys
import urllib.request
import zipfile
from pathlib import Path

URL = (
    "https://archive.ics.uci.edu/static/public/296/"
    "diabetes+130-us+hospitals+for+years+1999-2008.zip"
)
ARCHIVE, MEMBER = "diabetes-130.zip", "diabetic_data.csv"
SHA256 = "0689e7ec031237dc63031b938805c48377748761a3b26acab621567afa24df97"
INSTALMENTS = 4

Row = dict[str, str]


def archive(folder: Path) -> Path:
    """The archive in DPOPS_DATA, or else a download, which is kept in the project's folder."""
    if data := os.environ.get("DPOPS_DATA"):
        return Path(data, ARCHIVE)
    kept = folder / ARCHIVE
    if not kept.exists():
        try:
            with urllib.request.urlopen(URL, timeout=60) as response:
                kept.write_bytes(response.read())
        except OSError as error:
            sys.exit(
                f"Cannot download {URL}: {error}.\n"
                f"  Save it as {ARCHIVE} in a folder, and set DPOPS_DATA to that folder."
            )
    return kept


def encounters(file: Path) -> list[Row]:
    """Every encounter, oldest first. The data has no dates, but its ids rise with time."""
    try:
        with zipfile.ZipFile(file) as zipped:
            # Copies of the archive differ in their folders.
            found = [zipped.read(name) for name in zipped.namelist() if Path(name).name == MEMBER]
    except (OSError, zipfile.BadZipFile) as error:
        sys.exit(f"Cannot read {file}: {error}.\n  Replace it with {URL}")
    if not found or hashlib.sha256(found[0]).hexdigest() != SHA256:
        sys.exit(f"{file} does not hold the published {MEMBER}.\n  Replace it with {URL}")
    rows = csv.DictReader(io.StringIO(found[0].decode(), newline=""))
    return sorted(rows, key=lambda row: int(row["encounter_id"]))


def write(file: Path, rows: list[Row]) -> None:
    with file.open("w", newline="", encoding="utf-8") as text:
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def prepare(folder: Path) -> None:
    (folder / "encounters").mkdir(parents=True, exist_ok=True)
    if not (folder / "dpops.toml").exists():
        shutil.copy(Path(__file__).with_name("dpops.toml"), folder)


def deliver(folder: Path, rows: list[Row]) -> Path | None:
    """Write the first instalment that is not there yet, if one is left."""
    for number in range(1, INSTALMENTS + 1):
        if not (file := folder / "encounters" / f"instalment-{number}.csv").exists():
            start, end = (n * len(rows) // INSTALMENTS for n in (number - 1, number))
            write(file, rows[start:end])
            return file
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="made, with the project file, if it is new")
    folder = parser.parse_args().folder
    prepare(folder)
    file = deliver(folder, encounters(archive(folder)))
    print(f"Delivered {file}" if file else f"All {INSTALMENTS} instalments have been delivered.")


if __name__ == "__main__":
    main()
