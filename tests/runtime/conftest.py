import shutil

import pytest


@pytest.fixture
def models(workspace, tmp_path):
    shutil.copytree(workspace.models / "machines", tmp_path / "m")
    return tmp_path
