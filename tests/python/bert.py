"""A tiny seeded BERT, written without transformers."""

import json

import numpy as np

import tensorwise as tw

WIDTH, INNER = 8, 12
SIZES = dict(hidden_size=WIDTH, num_hidden_layers=1, num_attention_heads=2, intermediate_size=INNER)


def write_bert(folder):
    layer = "encoder.layer.0."
    squares = ["self.query", "self.key", "self.value", "output.dense"]
    modules = {f"{layer}attention.{name}": (WIDTH, WIDTH) for name in squares} | {
        f"{layer}attention.output.LayerNorm": (WIDTH,),
        f"{layer}intermediate.dense": (INNER, WIDTH),
        f"{layer}output.dense": (WIDTH, INNER),
        f"{layer}output.LayerNorm": (WIDTH,),
        "embeddings.word_embeddings": (30, WIDTH),
        "embeddings.position_embeddings": (20, WIDTH),
        "embeddings.token_type_embeddings": (2, WIDTH),
        "embeddings.LayerNorm": (WIDTH,),
        "pooler.dense": (WIDTH, WIDTH),
    }
    random, tensors = np.random.default_rng(0), {}
    for name, shape in modules.items():
        tensors[f"{name}.weight"] = random.normal(0, 0.5, shape)
        tensors[f"{name}.bias"] = random.normal(0, 0.5, shape[0])
    tw.save(folder / "model.safetensors", tensors)
    config = SIZES | dict(model_type="bert", vocab_size=30, max_position_embeddings=20)
    (folder / "config.json").write_text(json.dumps(config))


def write_tokenizer(folder):
    """It spells words out."""
    from tokenizers.implementations import BertWordPieceTokenizer

    letters = "aefhinorstw"
    tokens = "[PAD] [UNK] [CLS] [SEP] [MASK]".split() + [*letters, *(f"##{c}" for c in letters)]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertWordPieceTokenizer(vocabulary).save(str(folder / "tokenizer.json"))
