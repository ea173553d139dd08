import pytest

from dpops.errors import InputError
from dpops.stores.bucket import Bucket
from dpops.stores.database import parse_url, with_login
from dpops.stores.login import Login, passwords_in


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:hunter2@host/db",
        "postgresql://ann@corp:hunter2@host/db",
        "postgresql://ann:12/hunter2@host/db",
        "postgresql://ann::hunter2@host/db",
        "mssql+pyodbc:///?odbc_connect=UID%3Dann%3B+PWD%3Dhunter2",
        "postgresql://host/db?sslmode=require&password=hunter2",
        "mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2%3BUID%3Dann",
        "HTTPS://hunter2@host/a.csv",
        "zip://a.csv::sftp://ann:hunter2@host/a.zip",
        "az://container/a.csv?sv=1&sig=hunter2",
    ],
)
def test_a_credential_in_an_address_is_found(address):
    assert any("hunter2" in word for word in passwords_in(address, of_database="sql" in address))


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann@host:5432/db?sslkey=/etc/client.key",
        "abfs://container@account.dfs.example.org/*.parquet",
        "s3://bucket/day=2025-01-31T10:00/owner=a@b/*.csv",
        "zip://a.csv::s3://bucket/a@b.zip",
        "https://host:8443/rows@2024.csv",
    ],
)
def test_an_address_without_one_passes(address):
    assert passwords_in(address) == []


@pytest.mark.parametrize("rest", ["other/db", "meant/db?host=other", "meant/db?hostaddr=127.0.0.2"])
def test_a_database_s_login_goes_only_to_the_connection_s_host(rest):
    login = Login("ann", "hunter2", "meant")
    assert with_login(parse_url("postgresql:///db?host=MEANT:5432"), login).password == "hunter2"
    with pytest.raises(InputError, match="Make them agree"):
        with_login(parse_url(f"postgresql://{rest}"), login)


def test_a_bucket_s_keys_go_to_no_other_kind_of_store():
    with pytest.raises(InputError, match="must name the host"):
        Bucket("ftp://127.0.0.1:9/a.csv", Login("key", "hunter2")).entries("")
