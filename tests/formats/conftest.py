import pytest

import pearlnet as pn


@pytest.fixture
def load(tmp_path):
    """Load a network from its text or bytes."""

    def load(content, name="network", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return pn.load(path, **options)

    return load
