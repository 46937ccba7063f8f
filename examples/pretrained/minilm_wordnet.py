"""The twin of minilm-wordnet.ts in Lightning and transformers, with the same data and recipe.

With a folder as its argument, it trains nothing, and prints the label that the model there gives each held-out definition.
"""

import re
import sys

import lightning as L
import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

NAME = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"
tokenizer = AutoTokenizer.from_pretrained(NAME)


def collate(rows):
    texts, labels = zip(*rows)
    batch = tokenizer(list(texts), padding=True, truncation=True, max_length=32, return_tensors="pt")
    return {**batch, "labels": torch.tensor(labels)}


class Nouns(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=26).train()

    def training_step(self, batch):
        loss = self.model(**batch).loss
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def predict_step(self, batch):
        return self.model(**batch).logits.argmax(1)

    def test_step(self, batch):
        self.log("test_accuracy", (self.predict_step(batch) == batch["labels"]).float().mean())

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=2e-4)
        scheduler = get_linear_schedule_with_warmup(optimizer, 50, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


with open("/usr/share/wordnet/data.noun") as file:
    rows = [(text, int(id) - 3) for id, text in re.findall(r"^\d{8} (\d\d) .*? \| (.*?) *$", file.read(), re.M)]
held_out = DataLoader(rows[::10], batch_size=32, collate_fn=collate)
L.seed_everything(0, verbose=False)
nouns = Nouns()
if len(sys.argv) > 1:
    print(*torch.cat(L.Trainer(logger=False, enable_progress_bar=False).predict(nouns, held_out)).tolist(), sep="\n")
else:
    out = "lightning_logs/minilm-wordnet-python"
    saver = L.pytorch.callbacks.ModelCheckpoint(out, save_last=True, save_top_k=0, every_n_train_steps=200)
    trainer = L.Trainer(max_epochs=1, gradient_clip_val=1, callbacks=[saver])
    trainer.fit(nouns, DataLoader(rows[1::4], batch_size=32, shuffle=True, collate_fn=collate))
    trainer.save_checkpoint(f"{out}/last.ckpt")
    trainer.test(nouns, held_out)
    nouns.model.save_pretrained(f"{out}/model")
