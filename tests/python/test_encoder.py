"""Encoders against transformers.

TENSORWISE_TEST_MODELS=1 also checks models of full size, and downloads two of them.
"""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers as hf
from marks import full_size

import tensorwise as tw

SIZES = dict(hidden_size=24, num_hidden_layers=2, num_attention_heads=3, intermediate_size=40)
WORDS = dict(vocab_size=50, max_position_embeddings=20, num_labels=5)
CONFIGS = {
    "Bert": SIZES | WORDS,
    "Roberta": SIZES | WORDS,
    "XLMRoberta": SIZES | WORDS,
    "DistilBert": dict(dim=24, n_layers=2, n_heads=3, hidden_dim=40) | WORDS,
    "ViT": SIZES | dict(image_size=[9, 14], patch_size=[3, 4], num_channels=2),
    "AST": SIZES
    | dict(num_mel_bins=11, max_length=15, patch_size=4, frequency_stride=3, time_stride=2),
}
# The second holds RoBERTa's padding token, which takes no position.
IDS = [[7], [3, 1, 49, 0, 2], list(range(2, 20))]
ALICE = Path(__file__).parents[3] / "shared/data/alice.txt"
pytestmark = pytest.mark.usefixtures("one_thread_for_torch")


def seeded(name, **changes):
    family = re.match("(.*?)(For|Model)", name)[1]
    torch.manual_seed(0)
    model = getattr(hf, name)(getattr(hf, f"{family}Config")(**CONFIGS[family] | changes))
    # As they start, biases are 0 and attention is flat, which would hide mistakes.
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return model.eval()


def inputs_for(name):
    if name.startswith(("ViT", "AST")):
        shape = (2, 9, 14) if name.startswith("ViT") else (15, 11)
        return list(torch.randn(3, *shape, generator=torch.Generator().manual_seed(1)))
    return [torch.tensor(ids) for ids in IDS]


@torch.no_grad()
def one_by_one(model, inputs, field):
    return [getattr(model(torch.as_tensor(x)[None]), field)[0].float() for x in inputs]


def assert_close(result, wanted, tolerance=2e-5):
    assert result.dtype == np.float32
    for ours, theirs in zip(result, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=0, strict=True)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_tensors(folder, change):
    path = folder / "model.safetensors"
    tensors = {name: t.clone() for name, t in safetensors.torch.load_file(path).items()}
    safetensors.torch.save_file(change(tensors), path)


def add_modules(folder, pooling, *later):
    kinds = ["Transformer", "Pooling", *later]
    modules = [{"type": f"sentence_transformers.models.{k}", "path": k} for k in kinds]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "Pooling").mkdir()
    (folder / "Pooling/config.json").write_text(json.dumps(pooling))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    model, saved = seeded("BertModel"), tmp_path_factory.mktemp("bert")
    model.save_pretrained(saved)
    return model, saved, tw.nn.Encoder.load(saved)


@pytest.fixture
def folder(bert, tmp_path):
    return shutil.copytree(bert[1], tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("BertModel", {"hidden_act": "gelu_new", "layer_norm_eps": 0.1}),
        ("BertForSequenceClassification", {}),
        ("BertForTokenClassification", {}),
        ("RobertaForSequenceClassification", {}),
        ("XLMRobertaModel", {}),
        ("DistilBertForSequenceClassification", {}),
        ("ViTModel", {"qkv_bias": False, "hidden_act": "quick_gelu", "pooler_act": "silu"}),
        ("ViTForImageClassification", {}),
        ("ASTModel", {}),
        ("ASTForAudioClassification", {}),
    ],
)
def test_a_model_matches_transformers(name, changes, tmp_path):
    model, inputs = seeded(name, **changes), inputs_for(name)
    model.save_pretrained(tmp_path)
    encoder = tw.nn.Encoder.load(tmp_path)
    assert_close(encoder(inputs), one_by_one(model.base_model, inputs, "last_hidden_state"))
    output, field = ("logits", "logits") if "For" in name else ("pooled", "pooler_output")
    assert_close(encoder(inputs, output), one_by_one(model, inputs, field))


def test_token_types(bert):
    model, _, encoder = bert
    ids, types = (
        torch.tensor([[5, 6, 7, 8], [9, 8, 7, 6]]),
        torch.tensor([[0, 0, 1, 1], [0] + [1] * 3]),
    )
    wanted = model(ids, token_type_ids=types).last_hidden_state.detach()
    assert_close(encoder(ids, token_types=types), wanted)


def test_any_packing_of_a_batch_gives_the_same_and_keeps_its_groups(bert, tmp_path):
    model, _, encoder = bert
    wanted = one_by_one(model, IDS, "last_hidden_state")
    assert_close(encoder(tw.nested(IDS, dtype="uint8")[1:]), wanted[1:])
    assert_close(encoder([[], IDS[1], []]), [wanted[0][:0], wanted[1], wanted[0][:0]])
    assert len(encoder([], "pooled")) == 0
    pooled = encoder(tw.nested(IDS).with_groups([0, 2, 3]), "pooled")
    assert [len(group) for group in pooled.groups_as_members()] == [2, 1]
    with ThreadPoolExecutor(3) as pool:
        assert_close(tw.from_parts(list(pool.map(lambda ids: encoder([ids]), IDS))), wanted)

    model, images = seeded("ViTForImageClassification"), inputs_for("ViT")
    model.save_pretrained(tmp_path)
    encoder, wanted = tw.nn.Encoder.load(tmp_path), one_by_one(model, images, "logits")
    assert encoder.max_tokens == 10
    assert_close(encoder(torch.stack(images).double(), "logits"), wanted)
    assert_close(encoder(tw.nested(images, ragged=(1, 2))[1:], "logits"), wanted[1:])
    with pytest.raises(ValueError, match=r"member 1 has the shape \[2, 9, 13\].*of \[2, 9, 14\]"):
        encoder([images[0], images[1][..., 1:]])
    with pytest.raises(ValueError, match="takes floats.*not uint8"):
        encoder(np.zeros((1, 2, 9, 14), np.uint8))
    with pytest.raises(ValueError, match="takes no token types"):
        encoder(images, token_types=[[0]] * 3)
    with pytest.raises(ValueError, match="no pooler.*'pooler.dense.weight'"):
        encoder(images, "pooled")


def test_other_names_shards_and_dtypes(bert, folder, tmp_path):
    def older(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    edit_tensors(folder, lambda tensors: {older(name): t for name, t in tensors.items()})
    assert tw.nn.Encoder.load(folder)(IDS).tolist() == bert[2](IDS).tolist()

    model, images = seeded("ViTForImageClassification").bfloat16(), inputs_for("ViT")
    model.save_pretrained(tmp_path, max_shard_size="8KB")
    assert len(list(tmp_path.glob("model-*.safetensors"))) > 1
    wanted = one_by_one(model.float(), images, "logits")
    assert_close(tw.nn.Encoder.load(tmp_path)(images, "logits"), wanted)
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    assert_close(tw.nn.Encoder.load(tmp_path)(images, "logits"), wanted)


def test_sentence_pooling(bert, folder):
    def pooled(x):
        weights = torch.arange(1.0, len(x) + 1)
        parts = [x[-1], x[0], x.amax(0), x.sum(0) / len(x) ** 0.5, weights @ x / weights.sum()]
        return torch.cat(parts)

    tokens = one_by_one(bert[0], IDS, "last_hidden_state")
    modes = ["lasttoken", "cls", "max", "mean_sqrt_len_tokens", "weightedmean"]
    add_modules(folder, {"pooling_mode": modes})
    assert_close(tw.nn.Encoder.load(folder)(IDS, "pooled"), map(pooled, tokens))

    shutil.rmtree(folder / "Pooling")
    flags = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}
    add_modules(folder, flags, "Normalize")
    wanted = [x.mean(0) / x.mean(0).norm() for x in tokens]
    assert_close(tw.nn.Encoder.load(folder)(IDS, "pooled"), wanted)


def test_a_profile_sums_the_layers(bert, folder):
    def rows(encoder):
        profile = encoder.profile(IDS, "pooled")
        assert 0 < sum(stage.seconds for stage in profile.stages) <= profile.seconds
        assert "GFLOP/s" in str(profile)
        return {stage.source: stage.flops for stage in profile.stages}

    edit_json(folder / "config.json", num_hidden_layers=1)
    one, two = rows(tw.nn.Encoder.load(folder)), rows(bert[2])
    assert {row.split(":")[0] for row in one} == {"embedding", "layer", "pooling"}
    assert two == {row: flops * (1 + row.startswith("layer")) for row, flops in one.items()}
    products = 2 * sum(map(len, IDS)) * (4 * 24 * 24 + 2 * 24 * 40)
    assert sum(flops for row, flops in one.items() if row.startswith("layer")) > products


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": [[1], [2, 50]]}, "member 1: the token id at 1 is 50, .* from 0 to 49"),
        ({"inputs": [[-1]]}, "member 0: the token id at 0 is -1"),
        ({"inputs": [[1], [1] * 21]}, "member 1 has 21 tokens, .* positions for 20"),
        ({"inputs": [[1.5]]}, "token ids must be integers, not float64"),
        ({"inputs": [1, 2]}, "a member is a sequence of token ids"),
        ({"inputs": [[1], []], "output": "pooled"}, "member 1 has no tokens to pool"),
        ({"output": "logits"}, r"no classifier: 'architectures' .* is \[BertModel\]"),
        ({"output": "mean"}, "output must be one of tokens, pooled, logits"),
        ({"token_types": [[0, 2]]}, "member 0: the token type at 1 is 2"),
        ({"token_types": [[0]]}, "member 0 has 2 token ids but 1 token types"),
        ({"token_types": [[0], [0]]}, "ids have 1 members but the token types have 2"),
    ],
)
def test_a_bad_call_is_named(bert, arguments, message):
    with pytest.raises(ValueError, match=message):
        bert[2](**{"inputs": [[1, 2]]} | arguments)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "'model_type' is 'gpt2', which is not supported; .* bert"),
        ({"hidden_act": "mish"}, "'hidden_act' is 'mish'"),
        ({"position_embedding_type": "relative_key"}, "'position_embedding_type' is 'relative_k"),
        ({"is_decoder": True}, "'is_decoder' is true"),
        ({"quantization_config": {}}, "'quantization_config' is not supported"),
        ({"hidden_size": None}, "config.json: 'hidden_size' is missing"),
        ({"num_attention_heads": 0}, "'num_attention_heads' must be an integer from 1"),
        ({"num_attention_heads": 5}, "'num_attention_heads' is 5, which does not divide 24"),
        ({"layer_norm_eps": "small"}, "'layer_norm_eps' must be a finite number"),
        ({"num_hidden_layers": 10**9}, "'encoder.layer.2.attention.self.query.weight' is missing"),
        ({"intermediate_size": 41}, r"intermediate.dense.weight' .* \[40, 24\], .* \[41, 24\]"),
        ({"architectures": ["BertForSequenceClassification"]}, "'classifier.weight' is missing"),
    ],
)
def test_a_bad_configuration_is_named(folder, changes, message):
    edit_json(folder / "config.json", **changes)
    with pytest.raises(ValueError, match=message):
        tw.nn.Encoder.load(folder)


def test_bad_files_are_named(folder):
    def refused(kind, message, path=folder):
        with pytest.raises(kind, match=message):
            tw.nn.Encoder.load(path)

    edit_tensors(folder, lambda t: t | {"pooler.dense.bias": torch.zeros(24, dtype=torch.int8)})
    refused(ValueError, "'pooler.dense.bias' is int8")
    add_modules(folder, {"pooling_mode": "median"})
    refused(ValueError, "Pooling/config.json: 'pooling_mode' is 'median'")
    shutil.rmtree(folder / "Pooling")
    refused(FileNotFoundError, "Pooling/config.json")
    add_modules(folder, {}, "Dense")
    refused(ValueError, "module 2 is 'sentence_transformers.models.Dense'")
    (folder / "model.safetensors").unlink()
    refused(FileNotFoundError, "neither model.safetensors nor")
    (folder / "config.json").write_text('{"model_type": ')
    refused(ValueError, "config.json: bad JSON at byte 15")
    (folder / "config.json").write_text("[" * 100_000)
    refused(ValueError, "nested too deeply")
    refused(FileNotFoundError, "'owner/model' is not a folder", "owner/model")


def downloaded(name):
    from huggingface_hub import snapshot_download

    return snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])


@full_size
@pytest.mark.skipif(not ALICE.exists(), reason=f"{ALICE} is absent")
def test_minilm_on_a_book():
    path = downloaded("sentence-transformers/all-MiniLM-L6-v2")
    paragraphs = [text for text in re.split(r"\n\s*\n", ALICE.read_text()) if text.strip()]
    ids = hf.AutoTokenizer.from_pretrained(path)(paragraphs, truncation=True).input_ids
    tokens = one_by_one(hf.AutoModel.from_pretrained(path), ids, "last_hidden_state")
    encoder = tw.nn.Encoder.load(path)
    assert_close(encoder(ids), tokens, 1e-4)
    assert_close(encoder(ids, "pooled"), [x.mean(0) / x.mean(0).norm() for x in tokens], 1e-4)


@full_size
@pytest.mark.parametrize("name", ["vit", "ast"])
def test_a_full_size_classifier(name, tmp_path):
    torch.manual_seed(0)
    if name == "vit":
        path = downloaded("google/vit-base-patch16-224")
        # In float32, transformers' own rounding takes most of the tolerance.
        model = hf.ViTForImageClassification.from_pretrained(path).double()
        inputs = (torch.rand(2, 3, 224, 224) * 2 - 1).double()
    else:
        model = hf.ASTForAudioClassification(hf.ASTConfig(num_labels=527)).eval()
        for parameter in model.parameters():
            parameter.data += torch.randn_like(parameter) * 0.02
        model.save_pretrained(path := tmp_path)
        inputs = torch.randn(1, 1024, 128)
    encoder = tw.nn.Encoder.load(path)
    assert_close(encoder(inputs), one_by_one(model.base_model, inputs, "last_hidden_state"), 1e-4)
    assert_close(encoder(inputs, "logits"), one_by_one(model, inputs, "logits"), 1e-4)
