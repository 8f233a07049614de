"""A small sample of Huawei's own ATK and TTK files. `benchmarks/cann_cases.py` takes one from every file."""

from tests.recorders.sources.cann.sampling import sampled_outcomes, unpacked


def test_a_sample_of_real_cases_records_and_passes_the_self_check(shared, tmp_path):
    folder = unpacked(shared / "cann-cases" / "cases.tar.xz", tmp_path / "cases")
    outcomes = sampled_outcomes(folder, tmp_path, sample=1, every=8, most_bytes=64 << 10)
    assert [one for one in outcomes if not one.passes and one.status != "skipped"] == []
    # So few cases cannot show the benchmark's targets, but they do show a broken reader or a lost part of the map.
    for tool, least in (("ATK", 0.65), ("TTK", 0.4)):
        own = [one.passes for one in outcomes if one.tool == tool]
        assert sum(own) >= least * len(own) > 10
