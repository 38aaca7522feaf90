import pytest

from pomdp_gym import load_pomdp, save_pomdp
from tests.fingerprints import assert_has_figures, published


def test_every_valid_file_gives_its_figures_also_after_a_write_and_a_read(pomdp_files, tmp_path, subtests):
    valid = {name: e for name, e in published(pomdp_files).items() if e["status"] != "invalid"}
    assert len(valid) == len(list(pomdp_files.glob("*.pomdp"))) - 3
    for name, expected in valid.items():
        with subtests.test(name):
            model = load_pomdp(pomdp_files / name)
            assert_has_figures(model, expected, 1e-6)
            save_pomdp(model, tmp_path / name)
            assert_has_figures(load_pomdp(tmp_path / name), expected, 1e-6)


@pytest.mark.parametrize(("name", "total"), [("ejs7", "1.1"), ("ejs7_archive", "1.1"), ("paint_pobax", "2")])
def test_invalid_files_are_refused_with_the_row_named(pomdp_files, name, total):
    with pytest.raises(
        ValueError, match=rf"{name}.pomdp, line \d+: the row 'O: \w+ : [\w-]+' sums to {total};"
    ):
        load_pomdp(pomdp_files / f"{name}.pomdp")
