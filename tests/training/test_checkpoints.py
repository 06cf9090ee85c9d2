import json
import pickle
import struct

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from skyjo_agents import load
from skyjo_agents.checkpoint import FORMAT, Checkpoint
from skyjo_agents.policy.architecture import PolicyArchitecture
from skyjo_env import Game, Rules

RULES = Rules(num_players=3, penalty="off")
SHAPES = PolicyArchitecture("symmetric", 8).shapes(3)
TENSORS = {name: np.random.default_rng(0).normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}
GOOD = Checkpoint("ppo", RULES, {"network": "symmetric", "width": 8}, TENSORS, steps=5, seconds=1.5)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoints") / "good.safetensors"
    GOOD.save(path)
    return path


def metadata_of(path):
    with safetensors.safe_open(path, "np") as file:
        return json.loads(file.metadata()["skyjo"])


def edited(good, **changes):
    path = good.with_name("edited.safetensors")
    path.write_bytes(safetensors.numpy.save(TENSORS, {"skyjo": json.dumps(metadata_of(good) | changes)}))
    return path


def test_what_is_saved_comes_back(good):
    back = Checkpoint.load(good)
    assert (back.kind, back.rules, back.architecture, back.steps, back.seconds) == (
        "ppo",
        RULES,
        GOOD.architecture,
        5,
        1.5,
    )
    assert all(np.array_equal(back.tensors[name], tensor) for name, tensor in TENSORS.items())


def test_transposed_and_scalar_tensors_keep_their_values(tmp_path):
    tensors = {"transposed": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(2.0)}
    Checkpoint("ppo", RULES, {}, tensors).save(tmp_path / "file")
    back = Checkpoint.load(tmp_path / "file").tensors
    assert all(np.array_equal(back[name], tensor) for name, tensor in tensors.items())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 7}, "version 7, newer"),
        ({"version": "1"}, "format version"),
        ({"format": "other"}, "not a Skyjo checkpoint"),
        ({"kind": "os:system"}, "kind 'os:system'"),
        ({"rules": {"num_players": 9}}, "num_players must be an integer from 2 to 8"),
        ({"rules": {"num_players": 4}}, "'first.weight' has shape"),
        ({"architecture": {"network": "symmetric", "width": 10**12}}, "width"),
        ({"architecture": {"network": "mlp", "width": 8}}, "not expected"),
        ({"steps": -1}, "steps"),
        ({"padding": "x" * 100_000}, "bytes of metadata"),
    ],
)
def test_bad_metadata_is_refused_by_name(good, changes, message):
    with pytest.raises(ValueError, match=message):
        load(edited(good, **changes))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e30, "beyond")])
def test_unplayable_weights_are_refused(good, tmp_path, value, message):
    content = {name: item for name, item in metadata_of(good).items() if name not in ("format", "version", "crc32")}
    FORMAT.write_arrays(tmp_path / "bad", TENSORS | {"value.bias": np.float32([value])}, content)
    with pytest.raises(ValueError, match=f"value.bias.*{message}"):
        load(tmp_path / "bad")


def test_a_flipped_bit_is_noticed(good, tmp_path):
    data = bytearray(good.read_bytes())
    data[-4] ^= 1
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(ValueError, match="checksum"):
        load(tmp_path / "bad")


def test_foreign_files_are_refused_and_never_run(good, tmp_path):
    import onnx  # noqa: F401 (it teaches numpy bfloat16)

    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    header = json.dumps(
        {"w": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}, "__metadata__": {"skyjo": FORMAT.dumps({})}}
    ).encode()
    for data in [
        b"",
        pickle.dumps(Trap()),
        safetensors.numpy.save(TENSORS),
        safetensors.numpy.save(TENSORS, {"skyjo": "[" * 50_000}),
        struct.pack("<Q", len(header)) + header + b"\0\0",
        struct.pack("<Q", 2**60) + b"{}",
    ]:
        (tmp_path / "foreign").write_bytes(data)
        with pytest.raises(ValueError, match="not a Skyjo checkpoint"):
            load(tmp_path / "foreign")
    assert not (tmp_path / "ran").exists()


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(FORMAT.max_bytes + 1)
    with pytest.raises(ValueError, match="256 MiB"):
        load(tmp_path / "huge")


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(0, 1, exclude_max=True))
def test_a_file_cut_anywhere_is_refused(good, share):
    data = good.read_bytes()
    good.with_name("cut").write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match="cut short"):
        load(good.with_name("cut"))


def plays_or_is_refused(path):
    try:
        agent = load(path)
    except ValueError:
        return
    game = Game(Checkpoint.load(path).rules, seed=0)
    assert agent.act(game.view(game.player)) in game.legal_actions()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 1500), st.integers(0, 255))
def test_fuzzed_headers(good, position, byte):
    data = bytearray(good.read_bytes())
    data[position] = byte
    good.with_name("fuzzed").write_bytes(data)
    plays_or_is_refused(good.with_name("fuzzed"))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.data())
def test_fuzzed_metadata(good, data):
    metadata = metadata_of(good)
    part = data.draw(st.sampled_from([metadata, metadata["rules"], metadata["architecture"]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
    plays_or_is_refused(edited(good, **metadata))
