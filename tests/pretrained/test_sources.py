"""Weights from files and folders, and how the classifiers take them."""

import json
import pickle
import sys

import pytest

import rushlight as rl
from rushlight import pretrained
from rushlight.vision import models


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_file_folder_and_shards(tmp_path, name):
    state, whole, split = {"a": rl.ones(2), "b": rl.arange(3)}, tmp_path / "1", tmp_path / "2"
    whole.mkdir(), split.mkdir()
    rl.save(state, whole / name)
    shards = {key: f"{key}-{name}" for key in state}
    for key, shard in shards.items():
        rl.save({key: state[key]}, split / shard)
    (index := split / f"{name}.index.json").write_text(json.dumps({"weight_map": shards}))
    for source in (whole, str(whole), whole / name, split, index):
        rl.testing.assert_close(pretrained.load_weights(source), state)
    for stray in (f"../1/{name}", str(whole / name)):
        index.write_text(json.dumps({"weight_map": {"a": stray}}))
        with pytest.raises(ValueError, match="outside its folder"):
            pretrained.load_weights(split)
        with pytest.raises(ValueError, match="outside its folder"):
            pretrained.find_file(split, stray)
    for damaged in ([], {}, {"weight_map": {}}, {"weight_map": ["a"]}, {"weight_map": {"a": 1}}):
        index.write_text(json.dumps(damaged))
        with pytest.raises(ValueError, match=r"index\.json (lacks|does not hold)"):
            pretrained.load_weights(split)


def test_bad_sources(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for missing in (tmp_path / "absent", "runs/best.pt", "resnet18", "./a/b"):
        with pytest.raises(FileNotFoundError, match="does not exist"):
            pretrained.load_weights(missing)
    with pytest.raises(ModuleNotFoundError, match="Install the hub extra"):
        pretrained.load_weights("timm/resnet18.a1_in1k")
    with pytest.raises(FileNotFoundError, match=r"has no model\.safetensors or"):
        pretrained.load_weights(tmp_path)
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(ValueError, match=r"config\.json does not hold"):
        pretrained.load_config(tmp_path)
    rl.save({"epoch": 1}, tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match="not a state_dict"):
        pretrained.load_weights(tmp_path)
    rl.save({"code": print}, tmp_path / "pytorch_model.bin")
    with pytest.raises(pickle.UnpicklingError, match="print"):
        pretrained.load_weights(tmp_path)


def test_last_layer_is_loaded_only_for_the_same_number_of_classes(tmp_path):
    def build(**options):
        return models.mobilenet_v2(width_mult=0.25, **options).state_dict()

    rl.save(state := build(num_classes=5), path := tmp_path / "weights.pth")
    rl.testing.assert_close(build(weights=path), state)
    rl.testing.assert_close(build(weights=path, num_classes=5), state)
    other = build(weights=path, num_classes=2)
    assert other.pop("classifier.1.weight").shape == (2, 1280)
    assert other.pop("classifier.1.bias").shape == (2,)
    assert all(rl.equal(value, state[key]) for key, value in other.items())
    with pytest.raises(RuntimeError, match=r"weights\.pth does not fit"):
        models.resnet18(weights=path)


@pytest.mark.parametrize(
    "config", [{"architecture": "resnetblur18"}, {"model_type": "resnet", "hidden_act": "gelu"}]
)
def test_weights_of_a_lookalike_are_refused(tmp_path, config):
    rl.save({}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=r"resnetblur18|gelu"):
        models.resnet18(weights=tmp_path)


@pytest.mark.parametrize(
    ("options", "tag"),
    [
        ({"weights": "DEFAULT"}, "tv2"),
        ({"weights": "IMAGENET1K_V1"}, "tv"),
        ({"weights": "ResNet50_Weights.IMAGENET1K_V2"}, "tv2"),
        ({"weights": models.ResNet50_Weights.DEFAULT}, "tv2"),
        ({"pretrained": True}, "tv"),
    ],
)
def test_torchvisions_spellings_ask_for_torchvisions_weights(monkeypatch, options, tag):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModuleNotFoundError, match=rf"timm/resnet50\.{tag}_in1k "):
        models.resnet50(**options)


def test_spellings_that_are_refused():
    with pytest.raises(NotImplementedError, match=r"vgg11\(weights=path\)"):
        models.vgg11(weights="DEFAULT")
    with pytest.raises(KeyError, match="torchvision has IMAGENET1K_V1, DEFAULT"):
        models.resnet18(weights="IMAGENET1K_V2")
    with pytest.raises(TypeError, match="another model"):
        models.resnet18(weights=models.ResNet50_Weights.DEFAULT)
    with pytest.raises(TypeError, match="a name or a path"):
        models.resnet18(weights=True)
    with pytest.raises(NotImplementedError, match="id2label"):
        models.ResNet18_Weights.DEFAULT.meta["categories"]


def test_preprocessing_of_another_kind_is_explained(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"size": 224, "resample": 2}))
    with pytest.raises(ValueError, match="'crop_pct' is missing"):
        models.preprocessing(tmp_path)
