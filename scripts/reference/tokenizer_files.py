"""Trains a small tokenizer of each kind, and records what transformers makes of some texts with it.

python scripts/reference/tokenizer_files.py
"""

import gzip
import json
import tempfile
from pathlib import Path

import tokenizers
import transformers as T

FIXTURE = Path(__file__).parents[2] / "packages/models/test/fixtures/tokenizers.json.gz"
TEXTS = ["The quick brown foxes aren't jumping, are they?", "Café ÉCLAIR 😀 über 中文 12345", "  two\tspaces  and\nlines ", "", "x [MASK] <mask> <s> <|endoftext|>"]
PAIRS = ["Yes, they jump over the lazy dog.", "no", "a b", "empty first", "y"]
WORDS = [["The", "quickest", "fox's", "😀ü"], ["jumping"]]
CHAT = [{"role": "user", "content": "Hi {{ there }}"}, {"role": "assistant", "content": "Hello"}]
TEMPLATE = "{{ bos_token }}{% for m in messages %}\n<{{ m.role | upper }}>{{ m.content }}{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}<ASSISTANT>{% endif %}"
CORPUS = [*TEXTS[:3], *PAIRS, "the quick brown dog is jumping over the foxes"] * 3
ROBERTA = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def vocabulary_files(kind, trained, size, special, config):
    """As older models have it: no tokenizer.json."""
    folder = Path(tempfile.mkdtemp())
    trained.train_from_iterator(CORPUS, vocab_size=size, special_tokens=special, show_progress=False)
    trained.save_model(str(folder))
    (folder / "config.json").write_text(json.dumps({"model_type": kind}))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def resaved(tokenizer):
    tokenizer.add_tokens(["ÉCLAIR"])
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder := Path(tempfile.mkdtemp()))
    return folder


def record(title, folder):
    tokenizer = T.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    calls = []
    for texts, ours, theirs in [
        (TEXTS, {}, {}),
        (TEXTS, {"addSpecialTokens": False, "paddingSide": "left", "padToMultipleOf": 8}, dict(add_special_tokens=False, padding_side="left", pad_to_multiple_of=8)),
        (TEXTS, {"maxLength": 7}, dict(max_length=7, truncation=True)),
        (TEXTS[2:4], {"maxLength": 40, "padding": "max_length"}, dict(max_length=40, padding="max_length")),
        (TEXTS, {"textPairs": PAIRS, "maxLength": 13}, dict(text_pair=PAIRS, max_length=13, truncation=True)),
        (["a"], {"textPairs": PAIRS[:1], "maxLength": 9, "truncation": "only_second"}, dict(text_pair=PAIRS[:1], max_length=9, truncation="only_second")),
        *([(WORDS, {"maxLength": 9}, dict(is_split_into_words=True, max_length=9, truncation=True))] if "gpt2" not in title else []),
    ]:
        batch = tokenizer(texts, **{"padding": True} | theirs, return_offsets_mapping=True)
        real = lambda row, values: [value for value, kept in zip(values, batch["attention_mask"][row]) if kept]
        pieces = lambda row: [
            None if of is None else (lambda source: source if isinstance(source, str) else source[word])([texts, theirs.get("text_pair")][of][row])[start:end]
            for of, word, (start, end) in zip(batch.sequence_ids(row), batch.word_ids(row), batch["offset_mapping"][row])
        ]
        calls.append({
            "texts": texts,
            "options": ours,
            "batch": {"inputIds": batch["input_ids"], "attentionMask": batch["attention_mask"]} | ({"tokenTypeIds": batch["token_type_ids"]} if "token_type_ids" in batch else {}),
            "wordIds": [real(row, batch.word_ids(row)) for row in range(len(texts))],
            "pieces": [real(row, pieces(row)) for row in range(len(texts))],
            "decoded": [tokenizer.batch_decode(batch["input_ids"], skip_special_tokens=skip) for skip in [False, True]],
        })
    chat = tokenizer.chat_template and tokenizer.bos_token and tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False)
    return {"title": title, "files": {path.name: path.read_text() for path in folder.iterdir()}, "calls": calls, "chat": chat and [CHAT, chat]}


marks = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
folders = {
    "bert": vocabulary_files("bert", tokenizers.BertWordPieceTokenizer(lowercase=False), 120, marks, {"do_lower_case": False, "clean_up_tokenization_spaces": True}),
    "distilbert": vocabulary_files("distilbert", tokenizers.BertWordPieceTokenizer(), 120, marks, {}),
    "gpt2": vocabulary_files("gpt2", tokenizers.ByteLevelBPETokenizer(), 300, ["<|endoftext|>"], {}),
    "roberta": vocabulary_files("roberta", tokenizers.ByteLevelBPETokenizer(), 300, ROBERTA, {"add_prefix_space": True}),
}
cases = [record(f"{name}, from its vocabulary files", folder) for name, folder in folders.items()]
saved = {name: T.AutoTokenizer.from_pretrained(folder) for name, folder in folders.items()}
saved["xlm-roberta"] = T.XLMRobertaTokenizer().train_new_from_iterator(CORPUS, 80)
saved["llama"] = T.LlamaTokenizer().train_new_from_iterator(CORPUS, 100)
cases += [record(f"{name}, from tokenizer.json", resaved(tokenizer)) for name, tokenizer in saved.items()]


def changed(name, **parts):
    path = resaved(saved[name]) / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | parts))
    return record(f"{name}, from a file that its class overrules", path.parent)


digits = [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}]
spaces = [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
cases.append(changed("gpt2", pre_tokenizer={"type": "Sequence", "pretokenizers": digits}))
cases.append(changed("llama", normalizer={"type": "Sequence", "normalizers": spaces}, pre_tokenizer=None))
marks = {"pad_token": "[PAD]", "cls_token": "[MASK]", "sep_token": "<s>", "additional_special_tokens": ["they"], "add_bos_token": True}
cases.append(record("gpt2, with further tokens", vocabulary_files("gpt2", tokenizers.ByteLevelBPETokenizer(), 300, ["<|endoftext|>"], marks)))
(folders["roberta"] / "special_tokens_map.json").write_text(json.dumps({"mask_token": {"content": "<mask>", "lstrip": True}}))
cases.append(record("roberta, with a mask that takes its space", folders["roberta"]))
FIXTURE.write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
