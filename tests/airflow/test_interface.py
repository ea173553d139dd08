from tests.releases.interface import broken


def test_the_classes_of_every_release_remain_at_the_paths_that_airflow_stored():
    assert broken("airflow") == []
