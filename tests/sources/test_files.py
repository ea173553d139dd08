import os

import pytest

from dpops.errors import InputError
from dpops.sources import project_source
from tests.sources.contract import SourceContract
from tests.support import Clinic


class TestFileSource(SourceContract):
    @pytest.fixture
    def clinic(self, tmp_path):
        (clinic := Clinic(tmp_path, people=50)).add_visits(80)
        return clinic

    @pytest.fixture
    def source(self, clinic):
        return project_source(clinic.project)

    @pytest.mark.parametrize("change", ["touch", "unlink"])
    def test_a_file_that_is_no_longer_the_listed_one_is_refused(self, source, change):
        os.utime(source.partitions()[0].location, (1, 1))
        listed = source.partitions()
        getattr(listed[0].location, change)()
        with pytest.raises(InputError, match=r"1\.csv"):
            source.read(listed, None)
