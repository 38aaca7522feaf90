import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from pomdp_gym import load_pomdp, make_model, save_pomdp
from pomdp_gym.formats import FormatError, npz
from tests.small_models import tangled_model, tiger_model


@pytest.mark.parametrize("seed", range(8))
def test_a_model_comes_back_bit_for_bit(seed, tmp_path):
    model = tangled_model(seed, observed_start=seed % 2, episodic=seed > 3)
    model = replace(model, state_names=("a b", "é\0", "", "\udc80 ←"))
    save_pomdp(model, tmp_path / "m.NPZ")
    loaded = make_model(str(tmp_path / "m.NPZ"))
    np.testing.assert_equal(loaded.__getstate__(), model.__getstate__())
    assert loaded.digest == model.digest


def resaved(folder, header=None, **changes):
    save_pomdp(tiger_model(), path := folder / "m.npz")
    with np.load(path) as file:
        arrays = dict(file)
    arrays["header"] = json.dumps(json.loads(str(arrays["header"])) | (header or {}))
    np.savez(path, **{name: array for name, array in (arrays | changes).items() if array is not None})
    return path


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"header": {"version": 2}}, "version 2.*upgrade"),
        ({"header": {"format": "other"}}, "from_arrays"),
        ({"header": {"discount": 2}}, "discount is 2"),
        ({"header": {"state_names": [[], []]}}, "list of names"),
        ({"header": {"state_names": ["one"]}}, "start has shape"),
        ({"reward": None}, "lacks the array 'reward'"),
        ({"reward": np.zeros(3)}, "equal lengths"),
        ({"reward": np.array(["x"] * 20)}, "wrong type"),
        ({"reward": np.array([{}] * 20)}, "allow_pickle"),
        ({"probability": np.ones(20)}, "should sum to 1"),
        ({"next_state": np.full(20, 2)}, "next_state 2"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(changes, cause, tmp_path):
    with pytest.raises(FormatError, match=f"m.npz: .*{cause}"):
        load_pomdp(resaved(tmp_path, **changes))


def test_a_damaged_file_is_refused_or_read_whole(tmp_path):
    save_pomdp(model := tangled_model(observed_start=True), path := tmp_path / "m.npz")
    whole = path.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 5)]
    for content in [b"", whole[:-30], pickle.dumps(model), *flipped]:
        path.write_bytes(content)
        try:
            assert load_pomdp(path).digest == model.digest
        except FormatError as error:
            assert "m.npz" in str(error)


def test_what_is_too_large_to_load_is_not_saved_either(tmp_path, monkeypatch):
    path = resaved(tmp_path)
    monkeypatch.setattr(npz, "MAX_UNPACKED_BYTES", 5)
    with pytest.raises(ValueError, match="the limit is 5"):
        save_pomdp(tiger_model(), path)
    assert zipfile.is_zipfile(path)
    with pytest.raises(FormatError, match="the limit is 5"):
        load_pomdp(path)
