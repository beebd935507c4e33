"""Transformer encoders, beside ONNX Runtime and PyTorch, and one of their products alone."""

import copy
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import snapshot_download

import tensorwise as tw
from comparison.case import Array, Form
from comparison.products import PackedLinear, Product, Reference, dense, onednn, torch_dense
from comparison.race import Outcome, enter, race

BATCH = 32
# As all-MiniLM-L6-v2's sentence_bert_config.json has it.
MAX_TOKENS = 256
# A call takes seconds, which would otherwise leave it one sample.
ROUNDS = 5
FUSED_ATTENTION = "com.microsoft::MultiHeadAttention"

Batch = tuple[torch.Tensor, ...]


class Classifier(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.model(values).logits


class Embedder(Classifier):
    def forward(self, values: torch.Tensor, *padding: torch.Tensor) -> torch.Tensor:
        (mask,) = padding
        tokens = self.model(values, mask).last_hidden_state
        weights = mask[..., None].float()
        return torch.nn.functional.normalize((tokens * weights).sum(1) / weights.sum(1))


class FusedAttention(torch.autograd.Function):
    """Is exported as ONNX Runtime's own operator, which its optimiser does not find by itself."""

    @staticmethod
    def forward(context: Any, heads: int, query: torch.Tensor, *rest: Any) -> torch.Tensor:
        # Tracing needs only the shape.
        return query.clone()

    @staticmethod
    def symbolic(graph: Any, heads: int, query: Any, key: Any, value: Any, *mask: Any) -> Any:
        rest = [torch.onnx.symbolic_opset9.unused(graph), *mask] if mask else []
        made = graph.op(FUSED_ATTENTION, query, key, value, *rest, num_heads_i=heads)
        return made.setType(query.type())


def with_fused_attention(module: Classifier) -> Classifier:
    mask: list[torch.Tensor] = []

    def note_mask(_: Any, batch: Batch) -> None:
        mask[:] = [each.int() for each in batch[1:]]

    def attend(_: Any, *given: torch.Tensor, **unused: Any) -> tuple[torch.Tensor, None]:
        packed = [each.transpose(1, 2).flatten(2) for each in given[:3]]
        return FusedAttention.apply(module.model.config.num_attention_heads, *packed, *mask), None

    transformers.AttentionInterface.register("onnx", attend)
    fused = copy.deepcopy(module)
    fused.model.set_attn_implementation("onnx")
    fused.register_forward_pre_hook(note_mask)
    return fused


@dataclass
class Peers:
    """A model in each form that the peers have, made when it is first wanted."""

    module: Classifier
    example: Batch
    rows: int
    scratch: Path
    threads: int

    @cached_property
    def modules(self) -> list[torch.nn.Module]:
        """As transformers gives it, and with oneDNN's products."""
        packed = copy.deepcopy(self.module)
        for parent in list(packed.modules()):
            for name, child in parent.named_children():
                if isinstance(child, torch.nn.Linear):
                    setattr(parent, name, PackedLinear(child.weight, child.bias, self.rows))
        return [self.module, packed]

    @cached_property
    def sessions(self) -> list[onnxruntime.InferenceSession]:
        """As exported, and with fused attention. A session fuses the rest as it loads."""
        plain, fused = (str(self.scratch / name) for name in ("plain.onnx", "fused.onnx"))
        names = ["values", "mask"][: len(self.example)]
        axes = {name: {0: "batch", 1: "tokens"} for name in names} if "mask" in names else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for path, module in ((plain, self.module), (fused, with_fused_attention(self.module))):
                torch.onnx.export(
                    module, self.example, path, input_names=names, dynamic_axes=axes, dynamo=False
                )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        # Its threads spin during a call, but not on into the next engine's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return [
            onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            for path in (plain, fused)
        ]

    def engines(self, batches: list[Batch], order: Array) -> dict[str, Callable[[Any], list[Form]]]:
        """`order` has the place in the arrival order of each row of the batches."""

        def values(results: list[Any]) -> Array:
            return np.concatenate(results)[order.argsort()]

        def in_torch(module: torch.nn.Module) -> list[Any]:
            with torch.inference_mode():
                return [module(*batch) for batch in batches]

        def in_onnx(session: onnxruntime.InferenceSession) -> list[Any]:
            return [session.run(None, feed)[0] for feed in feeds]

        feeds = [dict(zip(("values", "mask"), map(np.asarray, b), strict=False)) for b in batches]
        return {
            "onnxruntime": lambda _: [Form(partial(in_onnx, s), values) for s in self.sessions],
            "torch": lambda _: [Form(partial(in_torch, m), values) for m in self.modules],
        }


def downloaded(name: str) -> str:
    return snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])


def measure_classifier(name: str, scratch: Path, threads: int) -> Outcome:
    if name == "vit":
        folder = downloaded("google/vit-base-patch16-224")
        model = transformers.ViTForImageClassification.from_pretrained(folder)
        x = torch.rand(1, 3, 224, 224) * 2 - 1
    else:
        # The weights are seeded, since the time does not depend on them.
        model = transformers.ASTForAudioClassification(transformers.ASTConfig(num_labels=527))
        model.save_pretrained(folder := str(scratch))
        x = torch.randn(1, 1024, 128)
    module = Classifier(model).eval()
    narrow = name.endswith("bfloat16")
    ours = tw.nn.Encoder.load(folder, products="bfloat16" if narrow else "float32")
    case = Reference(module(x).numpy())
    peers = Peers(module, (x,), ours.max_tokens, scratch, threads)
    # The peers stay in float32.
    for_ours = Reference(case.expected, tolerance=3e-2) if narrow else case
    sample = enter(lambda _: [Form(lambda: ours(x, "logits"))], for_ours)[0]
    return race(case, peers.engines([(x,)], np.arange(1)), sample, ROUNDS)


def measure_minilm(text: Path, scratch: Path, threads: int) -> Outcome:
    folder = downloaded("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    blocks = re.split(r"\n\s*\n", text.read_text(encoding="utf-8-sig"))
    paragraphs = [block for block in blocks if block.strip()]
    ids = tokenizer(paragraphs, truncation=True, max_length=MAX_TOKENS).input_ids
    starts = range(0, len(ids), BATCH)

    def padded(order: Array) -> list[Batch]:
        groups = ([ids[i] for i in order[start : start + BATCH]] for start in starts)
        batches = (tokenizer.pad({"input_ids": group}, return_tensors="pt") for group in groups)
        return [(batch.input_ids, batch.attention_mask) for batch in batches]

    arrival, by_length = np.arange(len(ids)), np.argsort([len(each) for each in ids])
    unsorted, ordered = padded(arrival), padded(by_length)
    module = Embedder(transformers.AutoModel.from_pretrained(folder)).eval()
    case = Reference(np.concatenate([module(*batch) for batch in ordered])[by_length.argsort()])
    peers = Peers(module, unsorted[0], sum(map(len, ids)) // len(starts), scratch, threads)
    engines = peers.engines(unsorted, arrival)
    engines |= {f"{name}_sorted": e for name, e in peers.engines(ordered, by_length).items()}

    ours, batches = tw.nn.Encoder.load(folder), [tw.nested(ids[i : i + BATCH]) for i in starts]
    form = Form(lambda: [ours(batch, "pooled") for batch in batches], np.concatenate)
    return race(case, engines, enter(lambda _: [form], case)[0], ROUNDS)


def measure_product() -> Outcome:
    """The first product of AST's feed-forward block."""
    case = Product.of(torch.randn(1214, 768), torch.randn(3072, 768))
    return race(case, {"onednn": onednn, "torch_dense": torch_dense}, enter(dense, case)[0])


def measure(part: str, threads: int, text: Path | None) -> Iterator[tuple[str, Outcome]]:
    tw.set_num_threads(threads)
    transformers.logging.disable_progress_bar()
    for name in ("product", "ast", "ast_bfloat16", "vit", "minilm"):
        if part not in name:
            continue
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            if name == "product":
                yield name, measure_product()
            elif name != "minilm":
                yield name, measure_classifier(name, Path(scratch), threads)
            elif text is not None:
                yield name, measure_minilm(text, Path(scratch), threads)
            else:
                print("minilm is left out, since no --text is given", file=sys.stderr)
