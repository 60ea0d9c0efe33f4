"""Files as people save them, files that are damaged, and models that are refused."""

import io
import random
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx_exchange.small_models import assert_like_the_runtime, floats, parsed

import rushlight
from rushlight.onnx import load

X = floats(2, 3)


def layer():
    text = "g (float[N, 3] x) => (float[N, 4] y) { h = Gemm(x, w, b) y = Relu(h) }"
    return parsed(text, w=floats(3, 4), b=floats(4))


def saved_in_parts(path):
    onnx.save(layer(), path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def test_paths_files_and_messages_are_read_alike(tmp_path):
    path, model = tmp_path / "model.json", layer()  # the suffix says nothing
    path.write_bytes(data := model.SerializeToString())
    with path.open("rb") as file:
        for source in (path, str(path), file, io.BytesIO(data), model):
            assert_like_the_runtime(model, X, module=load(source))
    assert model.SerializeToString() == data
    with pytest.raises(TypeError, match=r"needs a path.*but got bytes"):
        load(data)
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        load(tmp_path / "absent.onnx")


def test_external_data(tmp_path):
    path = saved_in_parts(tmp_path / "model.onnx")
    module = load(path)
    with pytest.raises(RuntimeError, match="must be loaded by its path"):
        load(io.BytesIO(path.read_bytes()))
    (tmp_path / "weights").write_bytes(bytes(20))
    assert_like_the_runtime(layer(), X, module=module)
    with pytest.raises(RuntimeError, match=r"model\.onnx.*exceeds"):
        load(path)
    (tmp_path / "weights").unlink()
    with pytest.raises(RuntimeError, match=r"model\.onnx.*weights"):
        load(path)


def test_external_data_in_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    for folder in (blobs, snapshot):
        folder.mkdir()
    saved_in_parts(blobs / "model.onnx")
    for name, digest in (("model.onnx", "1a"), ("weights", "2b")):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / digest))
    assert_like_the_runtime(layer(), X, module=load(snapshot / "model.onnx"))


def test_external_data_beside_the_target_of_a_link(tmp_path):
    (run := tmp_path / "run").mkdir()
    (latest := tmp_path / "latest.onnx").symlink_to(saved_in_parts(run / "model.onnx"))
    assert_like_the_runtime(layer(), X, module=load(latest))


@pytest.mark.parametrize("location", ["../weights", "{}/weights", "link", "up/weights"])
def test_external_data_stays_in_the_models_folder(tmp_path, location):
    model = onnx.load(saved_in_parts(tmp_path / "model.onnx"), load_external_data=False)
    for each in model.graph.initializer:
        each.external_data[0].value = location.format(tmp_path)
    (inner := tmp_path / "inner").mkdir()
    (inner / "link").symlink_to(tmp_path / "weights")
    (inner / "up").symlink_to(tmp_path)
    (inner / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(RuntimeError, match=r"inner.model\.onnx.*outside its folder"):
        load(inner / "model.onnx")


def test_every_cut_off_file_is_named(tmp_path):
    path, data = tmp_path / "cut.onnx", layer().SerializeToString()
    for content in (*[data[:n] for n in range(len(data))], b"version https://git-lfs.github.com"):
        path.write_bytes(content)
        with pytest.raises(RuntimeError, match=r"Cannot load .*cut\.onnx as an ONNX model"):
            load(path)


def test_flipped_bits_load_or_name_the_file(tmp_path):
    path, draw, refused = tmp_path / "flipped.onnx", random.Random(0), 0
    for _ in range(400):
        data = bytearray(layer().SerializeToString())
        data[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
        path.write_bytes(data)
        try:
            load(path)
        except RuntimeError as error:
            assert "flipped.onnx" in str(error)
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Relu(z)", "'z' is used, but nothing defines it"),
        ("y = Relu(x) y = Relu(x)", "'y' is defined twice"),
        ("z = Relu(y) y = Relu(z)", "cycle"),
        ("y = Relu(x, x)", "Relu node 'y' has the wrong number of inputs"),
        ("y = Concat(x, x)", "lacks an attribute 'axis'"),
        ("y = Softmax <axis = 1.0> (x)", "lacks an attribute 'axis' of the right type"),
    ],
)
def test_a_malformed_graph_is_explained(nodes, cause):
    with pytest.raises(RuntimeError, match=cause):
        load(parsed(f"g (float[2, 3] x) => (y) {{ {nodes} }}"))


def test_all_that_is_unsupported_is_named_at_once():
    text = """g (float[1, 1, 2, 2] x, uint32[1] n, string[1] s, bool c) => (a, b, d, e, f, h, i) {
        a = com.example.Special(x)
        b = StringConcat(s, s)
        d = If (c) <
            then_branch = t () => (r) { r = TfIdfVectorizer(x) },
            else_branch = u () => (q) { q = Cast <to = 17> (x) }
        >
        e = Pad <mode = "symmetric"> (x, n)
        f = Relu <slope = 2> (x)
        h = com.example.Relu(x)
        i = RNN <activations = ["Swish"]> (x, x, x)
    }"""
    with pytest.raises(NotImplementedError) as caught:
        load(parsed(text, imports=', "com.example": 1'))
    assert sorted(str(caught.value).split("\n  ")[1:]) == [
        "attributes: Pad's mode='symmetric', RNN's activations=('Swish',), Relu's slope",
        "dtypes: float8e4m3fn, string, uint32",
        "operators: StringConcat, TfIdfVectorizer, com.example.Relu, com.example.Special",
    ]


@pytest.mark.parametrize(
    ("node", "opset", "refused"),
    [
        ("Relu(x)", 99, "opset: 99"),
        ("Gelu(x)", 13, "Gelu of opset 13"),
        ("PRelu(x, x)", 6, "PRelu of opset 6"),
        ("Add <broadcast = 1> (x, x)", 6, "Add's broadcast"),
        ("BatchNormalization <spatial = 0> (x, x, x, x, x)", 7, "spatial=0"),
        ("Conv <kernel_shape = [1, 1, 1, 1]> (x, x)", 13, "kernel_shape of 4 dimensions"),
    ],
)
def test_other_versions_are_refused(node, opset, refused):
    with pytest.raises(NotImplementedError, match=refused):
        load(parsed(f"g (float[2] x) => (y) {{ y = {node} }}", opset))


def test_unsorted_nodes_listed_initializers_and_sparse_ones():
    model = layer()
    model.graph.node.reverse()
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [3, 4]))
    values, places = np.array([5, 7], np.float32), np.array([1, 3])
    sparse = [onnx.numpy_helper.from_array(each, "b") for each in (values, places)]
    model.graph.initializer.pop()
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*sparse, [4]))
    assert load(model).input_names == ("x",) and load(model).b.tolist() == [0, 5, 0, 7]
    assert_like_the_runtime(model, X)


def test_local_functions_with_attributes():
    text = """g (float[2, 3] x) => (y) { h = own.Twice <slope = 0.5> (x, w) y = own.Leak(h) }
        <domain: "own", opset_import: ["": 21]>
        Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }
        <domain: "own", opset_import: ["": 21, "own": 1]>
        Twice <slope> (a, w) => (b) { m = Mul(a, w) b = own.Leak <slope: float = @slope> (m) }"""
    model = parsed(text, imports=', "own": 1', w=floats(3))
    assert_like_the_runtime(model, X)
    assert list(dict(load(model).named_parameters())) == ["w"]


def test_the_extra_is_imported_on_use_and_named_if_absent():
    script = "import sys; sys.modules['onnx'] = None; import rushlight; rushlight.onnx.load('m')"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "Install the onnx extra" in errors and rushlight.onnx.load is load
