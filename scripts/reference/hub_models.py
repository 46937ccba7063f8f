"""Records what transformers and timm make of published models, for checks/hub/models.check.ts.

python scripts/reference/hub_models.py checks/hub/recorded.json [MOST]

Of each output it keeps at most MOST evenly spaced values, by default 200. Text models run in float64: in float32,
PyTorch's own logits for SmolLM2 are up to 1.6e-3 off on these texts.
"""

import json
import sys

import timm
import torch
import transformers as T

MOST = int(sys.argv[2]) if len(sys.argv) > 2 else 200
TEXTS = [
    "Angela Merkel didn't visit São Paulo in 2019, and it was a wonderful film.",
    "Short.",
    "Ｆｕｌｌ-width ﬁ ligature, naïve café ½ 😀 中文，Привет\tмир",
]
SEQUENCE, CAUSAL, IMAGE = (f"AutoModelFor{task}" for task in ["SequenceClassification", "CausalLM", "ImageClassification"])
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": "AutoModel",
    "timm/resnet18.a1_in1k": IMAGE,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": SEQUENCE,
    "FacebookAI/roberta-base": "AutoModel",
    "distilbert/distilgpt2": CAUSAL,
    "google/vit-base-patch16-224": IMAGE,
    "microsoft/resnet-50": IMAGE,
    "HuggingFaceTB/SmolLM2-135M-Instruct": CAUSAL,
    "timm/resnet50.a1_in1k": IMAGE,
    "dslim/bert-base-NER": "AutoModelForTokenClassification",
    "FacebookAI/xlm-roberta-base": "AutoModel",
    "google-bert/bert-base-uncased": "AutoModel",
    "google-bert/bert-base-multilingual-cased": "AutoModel",
    "cross-encoder/ms-marco-MiniLM-L6-v2": SEQUENCE,
    "intfloat/e5-small-v2": "AutoModel",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "AutoModel",
    "openai-community/gpt2": CAUSAL,
}


def sampled(output):
    every = -(-output.numel() // MOST)
    return {"shape": list(output.shape), "every": every, "values": [round(value, 6) for value in output.flatten()[::every].tolist()]}


def of_pictures(name):
    pixels = (torch.arange(2 * 224 * 224 * 3, dtype=torch.float64) ** 1.2 / 99).sin().float().reshape(2, 224, 224, 3).permute(0, 3, 1, 2)
    if name.startswith("timm/"):
        return {"output": sampled(timm.create_model(f"hf-hub:{name}", pretrained=True).eval()(pixels))}
    return {"output": sampled(T.AutoModelForImageClassification.from_pretrained(name)(pixels).logits)}


def of_texts(name, auto):
    tokenizer, model = T.AutoTokenizer.from_pretrained(name), getattr(T, auto).from_pretrained(name, dtype=torch.float64)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    recorded = {"texts": TEXTS, "inputIds": batch["input_ids"].tolist(), "output": sampled(model(**batch)[0])}
    if auto != CAUSAL:
        return recorded
    prompts = ["The meaning of life is", "Once"]
    if tokenizer.chat_template:
        recorded["chat"] = [{"role": "user", "content": "What is the capital of France?"}]
        prompts[0] = tokenizer.apply_chat_template(recorded["chat"], add_generation_prompt=True, tokenize=False)
    written = model.generate(**tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt"), max_new_tokens=30)
    return recorded | {"prompts": prompts, "written": tokenizer.batch_decode(written, skip_special_tokens=True)}


with torch.no_grad(), open(sys.argv[1], "w") as file:
    cases = [{"name": name, "auto": auto} | (of_pictures(name) if auto == IMAGE else of_texts(name, auto)) for name, auto in MODELS.items()]
    file.write("[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]\n")
