// distilgpt2 learns a text file by LoRA, and continues a prompt. With --prompt, it only does that, from its checkpoint.
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { DataLoader, LightningModule, ModelCheckpoint, optim, seedEverything, Trainer, type tf } from 'fulgur';
import { AutoModelForCausalLM, AutoTokenizer, getPeftModel, type CausalLM, type PeftModel } from 'fulgur/models';

const { values: flags } = parseArgs({
  options: {
    text: { type: 'string', default: 'docs/trainer.md' },
    model: { type: 'string', default: 'distilbert/distilgpt2' },
    out: { type: 'string', default: 'lightning_logs/gpt2-lora' },
    steps: { type: 'string', default: '150' },
    prompt: { type: 'string' },
  },
});
const CONTEXT = 64;

class Writer extends LightningModule<tf.Tensor> {
  declare model: PeftModel<CausalLM>;
  override saveFrozenWeights = false;

  override async configureModel() {
    if (this.model) return;
    const base = await AutoModelForCausalLM.fromPretrained(flags.model);
    this.model = getPeftModel(base, { r: 8, loraAlpha: 16, targetModules: 'all-linear' }).train();
  }

  override trainingStep(ids: tf.Tensor) {
    const { loss } = this.model.forward({ inputIds: ids, labels: ids });
    this.log('train_loss', loss, { progBar: true });
    return loss;
  }

  override validationStep(ids: tf.Tensor) {
    this.log('val_loss', this.model.forward({ inputIds: ids, labels: ids }).loss);
  }

  override configureOptimizers() {
    const optimizer = new optim.AdamW(this.parameters(), { lr: 1e-3 });
    const span = { numWarmupSteps: 10, numTrainingSteps: Number(flags.steps) };
    return {
      optimizer,
      lrScheduler: { scheduler: optim.getLinearScheduleWithWarmup(optimizer, span), interval: 'step' },
    };
  }
}

seedEverything(0);
const tokenizer = await AutoTokenizer.fromPretrained(flags.model);
const writer = flags.prompt ? await Writer.loadFromCheckpoint(`${flags.out}/last.ckpt`) : new Writer();
if (!flags.prompt) {
  const ids = Int32Array.from(tokenizer.encode(new TextDecoder().decode(readFileSync(flags.text))));
  const length = Math.floor(ids.length / CONTEXT);
  if (length < 2) throw new Error(`${flags.text} has ${ids.length} tokens, and at least ${2 * CONTEXT} are needed.`);
  const pieces = Array.from({ length }, (_, at) => ids.slice(at * CONTEXT, (at + 1) * CONTEXT));
  const [train, heldOut] = [pieces.filter((_, at) => at % 10 > 0), pieces.filter((_, at) => at % 10 === 0)];
  const saver = new ModelCheckpoint({ dirpath: flags.out, saveLast: true, saveTopK: 0, everyNTrainSteps: 25 });
  const trainer = new Trainer({ maxSteps: Number(flags.steps), callbacks: [saver] });
  const dataloaders = new DataLoader(heldOut, { batchSize: 4 });
  await trainer.validate(writer, { dataloaders });
  const trainDataloaders = new DataLoader(train, { batchSize: 4, shuffle: true });
  await trainer.fit(writer, { trainDataloaders, ckptPath: 'last' });
  await trainer.validate(writer, { dataloaders });
  await writer.model.savePretrained(`${flags.out}/adapter`);
}
const prompt = tokenizer.encodeBatch([flags.prompt ?? 'The']);
const written = writer.model.eval().generate({ ...prompt, maxNewTokens: 60, doSample: true, temperature: 0.8 });
console.log(tokenizer.decodeBatch(written, { skipSpecialTokens: true })[0]);
