import pytest

from envbuild.core.errors import InputError
from envbuild.solve.assets.hub_files import needed_files
from envbuild.solve.plan.sources import settings_key
from envbuild.solve.recipe.loader import load_cells


@pytest.fixture
def read(tmp_path):
    def read(assets, name="r.yaml", head="cuda: cpu"):
        (tmp_path / name).write_text(f"{head}\nassets:\n{assets}")
        return load_cells(str(tmp_path / name))[0]

    return read


@pytest.mark.parametrize(
    ("entry", "kind", "name"),
    [
        ("- hf: timm/resnet18.a1_in1k", "hf", "timm/resnet18.a1_in1k"),
        ("  HuggingFace: bert-base-uncased", "hf", "bert-base-uncased"),
        ("- https://example.org/a%20b.pth?download=1", "url", "a b.pth"),
        ("- torch_hub: https://example.org/a%20b.pth?download=1", "torch_hub", "a%20b.pth"),
        ("- {url: 'https://example.org/a.pth', to: checkpoints/}", "url", "checkpoints/a.pth"),
        ("- url: https://example.org/get?id=7\n  to: .\\w\\a.pth", "url", "w/a.pth"),
        ("- ./weights/best.pth", "path", "weights/best.pth"),
        ("- path: ../shared/best.pth", "path", "best.pth"),
        ("- {path: ~/models/vit, to: pretrained/}", "path", "pretrained"),
    ],
)
def test_an_entry_names_where_the_code_looks(read, entry, kind, name):
    assert [(one.kind, one.name) for one in read(entry).recipe.assets] == [(kind, name)]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("- timm/resnet18", "`key: value` lines belong here"),
        ("- hf: https://example.org/team/model", "is not the name of a model"),
        ("- hf: team/../model", "is not the name of a model"),
        ("- hf: team--a/model", "is not the name of a model"),
        ("- {hf: a/b, rev: x/../../y}", "is not a revision"),
        ("- {hf: a/b, to: c}", "`to` does not go with `hf`"),
        ("- {hf: a/b, url: 'https://example.org/c'}", "has both hf and url"),
        ("- to: a.pth", "has no source"),
        ("- torchhub: https://example.org/a", "Did you mean `torch_hub`"),
        ("- url: ftp://example.org/a", "is not an address"),
        ("- url: http://example.org:port/a", "is not an address"),
        ("- url: https://example.org/", "Add `to`"),
        ("- url: https://example.org/%2e%2e", "Add `to`"),
        ("- {url: 'https://example.org/a', to: ../a}", "is not a place inside"),
        ("- {url: 'https://example.org/a', to: /etc/a}", "is not a place inside"),
        ("- {url: 'https://example.org/a', sha256: abc}", "is not a sha256"),
        ("- [./a.pth]", "`key: value` lines belong here"),
        ("  [./a.pth, 'https://example.org/a.pth']", "a.pth is given twice"),
    ],
)
def test_a_wrong_entry_is_named_by_its_line(read, entry, said):
    with pytest.raises(InputError) as caught:
        read(entry)
    assert said in str(caught.value) and caught.value.where.line == 3


def test_a_child_adds_assets_and_replaces_those_in_the_same_place(read):
    read("- hf: a/b\n- https://example.org/old/w.pth", "parent.yaml")
    child = read("- hf: a/c\n- {path: mine.pth, to: w.pth}", head="extends: parent.yaml")
    assert [one.source for one in child.recipe.assets] == ["a/b", "mine.pth", "a/c"]


def test_only_a_change_of_the_files_makes_a_lock_stale(read):
    def key(address):
        return settings_key(read(f"- url: {address}\n  to: w.pth"))

    first = key("https://me:one@example.org/get?id=1&token=a")
    assert first == key("https://example.org/get?id=1&token=b")
    assert first != key("https://example.org/get?id=2&token=a")
    assert settings_key(read("")) == settings_key(read("  []")) != first


BERT = """.gitattributes LICENSE README.md config.json coreml/fill-mask/m.mlpackage/weight.bin
flax_model.msgpack model.onnx model.safetensors pytorch_model.bin rust_model.ot tf_model.h5
vocab.txt figures/plot.png training_args.bin"""
SHARDS = """config.json model-00001-of-00002.safetensors model-00002-of-00002.safetensors
model.safetensors.index.json pytorch_model-1-of-1.bin pytorch_model.bin.index.json
original/consolidated.00.pth consolidated.safetensors"""
DIFFUSION = """model_index.json whole.ckpt whole.safetensors unet/diffusion_pytorch_model.bin
unet/diffusion_pytorch_model.fp16.safetensors unet/diffusion_pytorch_model.safetensors
text/pytorch_model.bin vae/diffusion_pytorch_model.fp16.safetensors"""


@pytest.mark.parametrize(
    ("held", "safetensors", "needed"),
    [
        (BERT, True, "LICENSE README.md config.json model.safetensors vocab.txt"),
        (BERT, False, "LICENSE README.md config.json pytorch_model.bin vocab.txt"),
        (SHARDS, True, " ".join(SHARDS.split()[:4])),
        (SHARDS, False, "config.json pytorch_model-1-of-1.bin pytorch_model.bin.index.json"),
        (
            DIFFUSION,
            True,
            "model_index.json text/pytorch_model.bin unet/diffusion_pytorch_model.safetensors "
            "vae/diffusion_pytorch_model.fp16.safetensors",
        ),
        ("model.pt model.safetensors", False, "model.pt model.safetensors"),
    ],
)
def test_one_copy_of_the_weights_is_taken(held, safetensors, needed):
    assert needed_files(held.split(), safetensors=safetensors) == needed.split()
