"""Raising and restoring the limit on open files."""

import pytest

from thematica.core.runtime.descriptors import hold_descriptor_limit

resource = pytest.importorskip("resource")


def get_soft_limit():
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


@pytest.fixture
def set_soft_limit():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    yield lambda soft_limit: resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, limits[1]))
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_hold_descriptor_limit_restores_the_soft_limit(set_soft_limit):
    set_soft_limit(512)
    with hold_descriptor_limit():
        assert get_soft_limit() > 512
    assert get_soft_limit() == 512


def test_hold_descriptor_limit_keeps_a_limit_that_other_code_set(set_soft_limit):
    set_soft_limit(512)
    with hold_descriptor_limit():
        set_soft_limit(600)
    assert get_soft_limit() == 600
