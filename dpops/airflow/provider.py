"""The provider's metadata, which Airflow reads from the `apache_airflow_provider` entry point."""

from typing import Any

LEDGER_EXAMPLE = "postgresql://db.example.org/dpops?witness=/mnt/dpops&keys=/etc/dpops"


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "dpops",
        "name": "dpops",
        "description": "Retraining under a differential-privacy budget, with a deployment gate.",
        "connection-types": [
            {
                "connection-type": "dpops",
                "hook-class-name": "dpops.airflow.hook.DpopsHook",
                "hook-name": "dpops ledger",
                "conn-fields": {
                    "ledger": {
                        "label": "Ledger URL, without the password",
                        "description": "Airflow shows this field to all who may read connections. "
                        "The Login and Password fields are added to it.",
                        "schema": {"type": "string"},
                    },
                    "witness_conn_id": _connection_field(
                        "Witness connection", "the credentials of the witness's database or bucket"
                    ),
                    "key_conn_id": _connection_field(
                        "Key connection", "the ledger's key, as its password"
                    ),
                },
                "ui-field-behaviour": {
                    "hidden-fields": ["host", "port", "schema"],
                    "relabeling": {},
                    "placeholders": {"ledger": LEDGER_EXAMPLE},
                },
            }
        ],
        "config": {
            "dpops": {
                "description": "The pages that the API server shows.",
                "options": {
                    "projects": _option("Project files, with commas between them."),
                    "conn_id": _option("A dpops connection that says where their ledger is."),
                },
            }
        },
        "extra-links": [
            "dpops.airflow.links.ApprovalLink",
            "dpops.airflow.links.DeploymentsLink",
        ],
    }


def _connection_field(label: str, holds: str) -> dict[str, Any]:
    description = f"Optional. The id of the connection that holds {holds}."
    return {"label": label, "description": description, "schema": {"type": ["string", "null"]}}


def _option(description: str) -> dict[str, Any]:
    unset = {"version_added": None, "example": None, "default": ""}
    return {"description": description, "type": "string", **unset}
