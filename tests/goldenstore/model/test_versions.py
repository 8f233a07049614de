import itertools

import pytest

from goldenstore.model.versions import at_least, read_bounds

RELEASES = [
    "8.0.T6", "8.0.RC2.alpha001", "8.0.RC2.beta1", "8.0.RC3", "8.0.0a0", "8.0.0rc1", "8.0.0.post2", "8.0.0.post10",
    "8.0.1", "8.1", "8.10.rc1", "24.1.rc2", "24.1.0.3",
]  # fmt: skip


def test_versions_are_ordered_as_ascend_releases_them():
    for older, newer in itertools.combinations(RELEASES, 2):
        assert at_least(newer, older) and not at_least(older, newer), (older, newer)


@pytest.mark.parametrize(
    ("bounds", "version", "admitted"),
    [
        (">=8.2,<8.5", "8.2.RC1", True),
        (">=8.2, <8.5", "8.3.RC1.alpha002", True),
        (">=8.2,<8.5", "8.5.RC1", False),
        (">=8.2.0", "8.2.RC1", False),
        (">=8.2.RC1", "8.2", False),
        (">=8.3.RC1.alpha002", "8.3.RC1", True),
        ("8.2.RC1", "8.2.RC2", False),
        (">= 8.2.rc2", "8.2.RC2", True),
        ("2.1.0", "2.1.0.post10", True),
        (">=2.1.0", "2.1.0a0+git1234", True),
        ("<2.1.0.post8", "2.1.0.post10", False),
        ("<2.1.0.post8", "2.1.0", True),
        ("==2.7.*", "2.7.1+cpu", True),
        ("2.1", "2.10.0", False),
        (">2.7", "2.7.1", False),
        ("!=8", "unknown", False),
    ],
)
def test_a_bound_counts_the_places_that_it_gives(bounds, version, admitted):
    assert all(bound.admits(version) for bound in read_bounds(bounds)) == admitted


@pytest.mark.parametrize("text", ["", "latest", "=>8", "8.2-8.5", "8.2,", "~=2.7", "8.x"])
def test_what_is_no_bound_is_refused(text):
    with pytest.raises(ValueError, match="is not a version"):
        read_bounds(text)
