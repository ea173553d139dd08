import pytest

from dpops.targets.folder import FolderTarget
from tests.targets.contract import TargetContract


class TestFolderTarget(TargetContract):
    @pytest.fixture
    def target(self, tmp_path):
        return FolderTarget(tmp_path / "serving/clinic")

    @pytest.fixture
    def stored(self, tmp_path):
        return lambda: sorted(tmp_path.rglob("*"))
