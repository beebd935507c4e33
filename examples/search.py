#!/usr/bin/env python3
"""Embeds the paragraphs of a text file, and prints those nearest in meaning to each query.

pip install tokenizers huggingface_hub
examples/search.py alice.txt "a cat that vanishes" "a trial about stolen food"
"""

import argparse
import re
import sys
import textwrap
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from tqdm import tqdm

import tensorwise as tw

BATCH = 64


def embed(texts: list[str], tokenizer: Tokenizer, encoder: tw.nn.Encoder) -> tw.NestedTensor:
    """A vector of length 1 for each text. Nothing is padded, so the batches need no sorting."""
    parts = []
    for first in tqdm(range(0, len(texts), BATCH), unit="batch", delay=1, disable=None):
        ids = [encoding.ids for encoding in tokenizer.encode_batch(texts[first : first + BATCH])]
        parts.append(encoder(ids, "pooled"))
    return tw.eval("v / norm(v)", v=tw.from_parts(parts))


def search(file: Path, queries: list[str], model: str, top: int) -> None:
    blocks = re.split(r"\n\s*\n", file.read_text(encoding="utf-8-sig", errors="replace"))
    paragraphs = [" ".join(block.split()) for block in blocks if block.strip()]
    if not paragraphs:
        raise ValueError(f"{file} has no text")

    folder = Path(model)
    if not folder.is_dir():
        folder = Path(snapshot_download(model, allow_patterns=["*.json", "model*.safetensors"]))
    encoder = tw.nn.Encoder.load(folder)
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(encoder.max_tokens)

    vectors = embed(paragraphs, tokenizer, encoder)
    for query, vector in zip(queries, embed(queries, tokenizer, encoder), strict=True):
        scores = tw.eval("dot(v, query)", v=vectors, query=vector).values
        print(query)
        for index in (-scores).argsort()[:top]:
            print(f"  {scores[index]:.2f}  {textwrap.shorten(paragraphs[index], 90)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="with blank lines between paragraphs")
    parser.add_argument("queries", nargs="+", metavar="query")
    parser.add_argument(
        "--model",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a folder, or a name to download (default: %(default)s)",
    )
    parser.add_argument("--top", type=int, default=3, metavar="N", help="paragraphs for a query")
    arguments = parser.parse_args()
    if arguments.top < 1:
        parser.error("--top takes a number from 1 up")
    try:
        search(arguments.file, arguments.queries, arguments.model, arguments.top)
    except (OSError, ValueError) as error:
        sys.exit(f"search.py: {error}")


if __name__ == "__main__":
    main()
