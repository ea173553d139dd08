"""Four public tables, as the benchmarks use them.

They are under CC BY 4.0: Diabetes 130-US Hospitals (Clore, Cios, DeShazo and Strack, 2014), Bank
Marketing (Moro, Rita and Cortez, 2014), Adult (Becker and Kohavi, 1996) and hotel bookings
(Antonio, de Almeida and Nunes, 2019).
"""

import csv
import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

Row = dict[str, str]


@dataclass(frozen=True)
class PublicTable:
    """A table, with the names of its numbers and of its categories separated by spaces."""

    name: str
    file: str
    label: str
    positive: str
    numbers: str
    categories: str
    person: str | None = None

    @property
    def features(self) -> list[str]:
        return [*self.numbers.split(), *self.categories.split()]

    def rows(self) -> list[Row]:
        """Read the person, the label and the features of every row."""
        file = Path(os.environ["DPOPS_DATA"], self.file)
        if file.suffix == ".zip":
            with zipfile.ZipFile(file) as archive:
                content = archive.read(next(n for n in archive.namelist() if "diabetic_data" in n))
        else:
            content = gzip.decompress(file.read_bytes())
        delimiter = ";" if file.name.startswith("bank") else ","
        read = csv.DictReader(io.StringIO(content.decode()), delimiter=delimiter)
        columns = [*filter(None, [self.person]), self.label, *self.features]
        return [{column: row[column] for column in columns} for row in read]

    def given_and_unseen(self) -> tuple[list[Row], list[Row]]:
        """Set aside the people whose id, or row number from 1, has a CRC-32 divisible by 5."""
        parts: tuple[list[Row], list[Row]] = [], []
        for number, row in enumerate(self.rows(), 1):
            who = row[self.person] if self.person else str(number)
            parts[zlib.crc32(who.encode()) % 5 == 0].append(row)
        return parts


def read(file: Path) -> list[Row]:
    with file.open(newline="", encoding="utf-8") as text:
        return list(csv.DictReader(text))


def write(file: Path, rows: Iterable[Row]) -> Path:
    rows = list(rows)
    with file.open("w", newline="", encoding="utf-8") as text:
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return file


TABLES = (
    PublicTable(
        "Readmission",
        "diabetes-130.zip",
        "readmitted",
        "<30",
        "time_in_hospital num_lab_procedures num_procedures num_medications number_diagnoses "
        "number_outpatient number_emergency number_inpatient",
        "race gender A1Cresult insulin change diabetesMed age admission_type_id "
        "admission_source_id discharge_disposition_id",
        "patient_nbr",
    ),
    PublicTable(
        "Bank",
        "bank-marketing.csv.gz",
        "y",
        "yes",
        "age campaign pdays previous emp.var.rate cons.price.idx cons.conf.idx euribor3m "
        "nr.employed",
        "job marital education default housing loan contact month day_of_week poutcome",
    ),
    PublicTable(
        "Hotel",
        "hotel-bookings.csv.gz",
        "is_canceled",
        "1",
        "lead_time stays_in_weekend_nights stays_in_week_nights adults previous_cancellations "
        "booking_changes adr required_car_parking_spaces total_of_special_requests",
        "hotel arrival_date_month meal country market_segment is_repeated_guest "
        "reserved_room_type deposit_type customer_type",
    ),
    PublicTable(
        "Adult",
        "adult.csv.gz",
        "income",
        ">50K",
        "age education_num capital_gain capital_loss hours_per_week",
        "workclass education marital_status occupation relationship race sex native_country",
    ),
)
