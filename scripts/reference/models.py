"""Records small models of each architecture from transformers, timm and PEFT, for packages/models/test.

python scripts/reference/models.py

Weights are a formula of their position, so a recording holds only their names and shapes.
"""

import gzip
import json
import math
import tempfile
from pathlib import Path

import peft
import timm
import torch
import transformers as T
from nn_cases import encode, weighted_sum
from safetensors.torch import load_file, save_file

torch.manual_seed(0)
FIXTURE = Path(__file__).parents[2] / "packages/models/test/fixtures/models.json.gz"


def wave(name, shape, position):
    """`valuesOf` in packages/models/test/support.ts is the same."""
    values = (torch.arange(math.prod(shape), dtype=torch.float64) ** 2 + position).sin().reshape(shape)
    if len(shape) > 1:
        return values * 1.5 / math.sqrt(math.prod(shape[1:]))
    return values * 0.2 + name.endswith(("weight", "running_var"))


def refill(path):
    tensors = sorted(load_file(path).items())
    filled = {name: wave(name, x.shape, at).to(x.dtype) for at, (name, x) in enumerate(tensors)}
    save_file(filled, path, {"format": "pt"})
    return [[name, list(x.shape)] for name, x in tensors]


def gradients(model):
    """Of each gradient, its norm and its product with cos(0), cos(1), ..."""
    grads = {name: p.grad.double().flatten() for name, p in model.named_parameters() if p.grad is not None}
    return {name.replace(".default", "").replace(".modules_to_save", ""): [g.norm().item(), (g * torch.arange(len(g)).double().cos()).sum().item()] for name, g in grads.items()}


def text(side="right", pad=0, types=False):
    ids = torch.randint(3, 20, (3, 6))
    mask = (torch.arange(6) < torch.tensor([[6], [4], [2]])).long()
    mask = mask.flip(1) if side == "left" else mask
    inputs = {"input_ids": ids.where(mask > 0, pad), "attention_mask": mask}
    return inputs | ({"token_type_ids": (torch.arange(6) > 2) * mask} if types else {})


def ours(inputs):
    camel = lambda name: name.split("_")[0] + "".join(part.title() for part in name.split("_")[1:])
    return encode({camel(name): x.permute(0, 2, 3, 1) if name == "pixel_values" else x for name, x in inputs.items()})


def run(model, inputs):
    out = model(**inputs)
    if "logits" in out:
        out.loss.backward()
        return {"logits": out.logits, "loss": out.loss}
    hidden, pooled = out.last_hidden_state, out.get("pooler_output")
    outputs = {"lastHiddenState": hidden.permute(0, 2, 3, 1) if hidden.ndim == 4 else hidden}
    outputs |= {} if pooled is None else {"poolerOutput": pooled.flatten(1)}
    weighted_sum(outputs).backward()
    return outputs


def build(auto, kind, settings):
    folder = Path(tempfile.mkdtemp())
    getattr(T, auto).from_config(T.AutoConfig.for_model(kind, **settings)).save_pretrained(folder)
    weights = refill(folder / "model.safetensors")
    case = {"auto": auto, "config": json.loads((folder / "config.json").read_text()), "weights": weights}
    return getattr(T, auto).from_pretrained(folder), case


def record(title, auto, kind, settings, inputs, training=False):
    model, case = build(auto, kind, settings)
    outputs = encode(run(model.train(training), inputs))
    return case | {"title": title, "training": training, "inputs": ours(inputs), "outputs": outputs, "gradients": gradients(model)}


BERT = dict(vocab_size=20, hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=12, max_position_embeddings=10)
GPT2 = dict(vocab_size=20, n_embd=8, n_layer=2, n_head=2, n_positions=24, bos_token_id=1, eos_token_id=2, pad_token_id=0)
LLAMA = BERT | dict(num_attention_heads=4, num_key_value_heads=2, head_dim=6, pad_token_id=0, max_position_embeddings=64)
VIT = dict(hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=12, image_size=8, patch_size=4)
RESNET = dict(embedding_size=4, hidden_sizes=[8, 12], depths=[2, 1])
TEXT = {
    "bert": BERT,
    "distilbert": dict(vocab_size=20, dim=8, n_layers=2, n_heads=2, hidden_dim=12, max_position_embeddings=10),
    "roberta": BERT | dict(type_vocab_size=1, layer_norm_eps=1e-5),
    "xlm-roberta": BERT | dict(hidden_act="relu", position_embedding_type="absolute"),
    "gpt2": GPT2,
    "llama": LLAMA,
}
SEQUENCE, TOKEN, CAUSAL, IMAGE = (f"AutoModelFor{task}" for task in ["SequenceClassification", "TokenClassification", "CausalLM", "ImageClassification"])
THREE, CLASSES = {"num_labels": 3}, {"labels": torch.tensor([2, 0, 1])}
next_tokens = lambda inputs: inputs | {"labels": inputs["input_ids"].where(inputs["attention_mask"] > 0, -100)}
pictures = lambda size, channels=3: {"pixel_values": torch.randn(3, channels, *size)}


def architectures():
    for kind, settings in TEXT.items():
        inputs = text(pad=int("roberta" in kind), types="roberta" not in kind)
        tags = {"labels": torch.randint(3, (3, 6)).where(inputs["attention_mask"] > 0, -100)}
        yield record(kind, "AutoModel", kind, settings, inputs)
        yield record(f"{kind} for texts", SEQUENCE, kind, settings | THREE, inputs | CLASSES)
        yield record(f"{kind} for tokens", TOKEN, kind, settings | THREE, inputs | tags)
    yield record("bert for scores", SEQUENCE, "bert", BERT | {"num_labels": 1}, text() | {"labels": torch.randn(3)})
    yield record("bert for tags", SEQUENCE, "bert", BERT | THREE | {"hidden_act": "quick_gelu"}, text() | {"labels": torch.eye(3)})
    yield record("bert for vectors", SEQUENCE, "bert", BERT | THREE | {"problem_type": "regression"}, text() | {"labels": torch.randn(3, 3)})
    yield record("gpt2 for texts, padded on the left", SEQUENCE, "gpt2", GPT2 | THREE, text("left") | CLASSES)
    llama3 = dict(rope_type="llama3", rope_theta=100.0, factor=4.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=48)
    for title, kind, settings in [
        ("gpt2 for language", "gpt2", GPT2),
        ("gpt2 with other scales", "gpt2", GPT2 | dict(n_inner=6, scale_attn_weights=False, scale_attn_by_inverse_layer_idx=True, tie_word_embeddings=False)),
        ("llama for language", "llama", LLAMA),
        ("llama, tied, with biases", "llama", BERT | dict(tie_word_embeddings=True, attention_bias=True, mlp_bias=True, rope_parameters=dict(rope_type="linear", rope_theta=50.0, factor=2.0))),
        ("llama 3", "llama", LLAMA | dict(rope_parameters=llama3)),
    ]:
        yield record(title, CAUSAL, kind, settings, next_tokens(text()))
    yield record("vit", "AutoModel", "vit", VIT | dict(qkv_bias=False, image_size=[8, 12], num_channels=1), pictures((8, 12), 1))
    yield record("vit for pictures", IMAGE, "vit", VIT | THREE, pictures((8, 8)) | CLASSES)
    yield record("resnet", "AutoModel", "resnet", RESNET | dict(layer_type="basic", downsample_in_first_stage=True, hidden_act="silu"), pictures((17, 20)))
    yield record("resnet for pictures", IMAGE, "resnet", RESNET | THREE, pictures((16, 16)) | CLASSES, training=True)
    yield record("resnet with early strides", IMAGE, "resnet", RESNET | THREE | dict(downsample_in_bottleneck=True, hidden_act="gelu"), pictures((16, 16)) | CLASSES)


def from_timm():
    small = dict(layers=[2, 1, 1, 1], channels=[4, 4, 8, 8])
    for name, arguments, size in [
        ("resnet18", small, (40, 33)),
        ("resnet50d", small | dict(stem_width=4), (36, 36)),
        ("resnext50_32x4d", small | dict(cardinality=2, base_width=32), (33, 33)),
        ("vit_tiny_patch16_224", dict(embed_dim=6, depth=2, img_size=32), (32, 32)),
    ]:
        model, folder = timm.create_model(name, num_classes=3, **arguments).eval(), Path(tempfile.mkdtemp())
        timm.models._hub.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
        weights = refill(folder / "model.safetensors")
        model.load_state_dict(load_file(folder / "model.safetensors"))
        inputs = pictures(size) | CLASSES
        logits = model(inputs["pixel_values"])
        loss = torch.nn.functional.cross_entropy(logits, inputs["labels"])
        loss.backward()
        yield {
            "title": f"timm's {name}", "auto": IMAGE, "config": json.loads((folder / "config.json").read_text()), "weights": weights,
            "training": False, "inputs": ours(inputs), "outputs": encode({"logits": logits, "loss": loss}), "gradients": gradients(model),
        }


def timm_sizes():
    names = ["resnet18", "resnet26d", "resnet34", "resnext50_32x4d", "deit_tiny_patch16_224", "vit_small_patch32_384"]
    with torch.device("meta"):
        return {name: sum(p.numel() for p in timm.create_model(name).parameters()) for name in names}


def adapters():
    for title, auto, kind, settings, inputs, options in [
        ("bert", SEQUENCE, "bert", BERT | THREE, text() | CLASSES, dict(task_type="SEQ_CLS", bias="lora_only")),
        ("distilbert", SEQUENCE, "distilbert", TEXT["distilbert"] | THREE, text() | CLASSES, dict(task_type="SEQ_CLS", target_modules=["word_embeddings", "lin1"], use_rslora=True)),
        ("roberta", SEQUENCE, "roberta", TEXT["roberta"] | THREE, text(pad=1) | CLASSES, dict(task_type="SEQ_CLS", target_modules="all-linear")),
        ("gpt2", CAUSAL, "gpt2", GPT2, next_tokens(text()), dict(task_type="CAUSAL_LM", target_modules=["c_attn", "c_proj", "lm_head"])),
        ("llama", CAUSAL, "llama", LLAMA | dict(tie_word_embeddings=True), next_tokens(text()), dict(task_type="CAUSAL_LM", modules_to_save=["lm_head"])),
        ("vit", IMAGE, "vit", VIT | THREE, pictures((8, 8)) | CLASSES, dict(target_modules=["q_proj", "fc2"], modules_to_save=["classifier"])),
    ]:
        (base, case), folder = build(auto, kind, settings), Path(tempfile.mkdtemp())
        peft.get_peft_model(base, peft.LoraConfig(r=2, lora_alpha=3, **options)).save_pretrained(folder, save_embedding_layers=False)
        weights = refill(folder / "adapter_model.safetensors")
        model = peft.PeftModel.from_pretrained(build(auto, kind, settings)[0], folder, is_trainable=True).eval()
        outputs = encode(run(model, inputs))
        adapter = {"config": json.loads((folder / "adapter_config.json").read_text()), "weights": weights}
        yield case | {"title": title, "adapter": adapter, "inputs": ours(inputs), "outputs": outputs, "gradients": gradients(model)}


def generations():
    for kind, settings in [("gpt2", GPT2 | dict(tie_word_embeddings=False)), ("llama", LLAMA)]:
        (model, case), inputs = build(CAUSAL, kind, settings), text("left")
        generate = lambda **options: model.generate(**inputs, max_new_tokens=10, **options).tolist()
        free = generate(eos_token_id=None)
        runs = [
            [{"eosTokenId": []}, free],
            [{"eosTokenId": [], "repetitionPenalty": 1.7}, generate(eos_token_id=None, repetition_penalty=1.7)],
            [{"eosTokenId": [free[0][8], free[1][7]]}, generate(eos_token_id=[free[0][8], free[1][7]])],
        ]
        yield case | {"title": kind, "inputs": ours(inputs), "runs": runs}


def samplings():
    logits = (torch.randn(1, 12) * 4).round() / 2
    for temperature, k, p in [(1.0, 0, 1.0), (0.5, 4, 1.0), (2.0, 0, 0.6), (1.5, 6, 0.8), (1.0, 50, 0.0)]:
        steps = [T.TemperatureLogitsWarper(temperature), T.TopKLogitsWarper(k or 99), T.TopPLogitsWarper(p)]
        chances = T.LogitsProcessorList(steps)(None, logits).softmax(1)[0]
        yield {"logits": logits[0].tolist(), "settings": {"temperature": temperature, "topK": k, "topP": p}, "chances": chances.tolist()}


recorded = {
    "architectures": [*architectures(), *from_timm()],
    "timmSizes": timm_sizes(),
    "adapters": list(adapters()),
    "generations": list(generations()),
    "samplings": list(samplings()),
}
FIXTURE.write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))
