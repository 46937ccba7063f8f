// Holds published models to what scripts/reference/hub_models.py recorded. It needs the Hub, so `npm test` leaves it out.
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { noGrad, tf } from 'fulgur';
import * as models from 'fulgur/models';

const recording = process.env.FULGUR_HUB_RECORDING ?? new URL('recorded.json', import.meta.url);

function expectOutput({ logits, lastHiddenState }, { shape, every, values }) {
  const output = logits ?? lastHiddenState;
  expect(output.shape).to.deep.equal(shape);
  const actual = output.dataSync();
  const largest = values.reduce((most, value, at) => Math.max(most, Math.abs(actual[at * every] - value)), 0);
  console.log(`      The largest difference in ${values.length} values is ${largest.toPrecision(2)}.`);
  expect(largest).to.be.below(1e-3);
}

function checkTexts(model, tokenizer, { texts, inputIds, output, prompts, chat, written }) {
  tokenizer.padToken ??= tokenizer.eosToken;
  const batch = tokenizer.encodeBatch(texts);
  expect(batch.inputIds.arraySync()).to.deep.equal(inputIds);
  expectOutput(model.forward(batch), output);
  if (chat) expect(tokenizer.applyChatTemplate(chat, { addGenerationPrompt: true })).to.equal(prompts[0]);
  if (!prompts) return;
  const rows = model.generate({ ...tokenizer.encodeBatch(prompts, { paddingSide: 'left' }), maxNewTokens: 30 });
  expect(tokenizer.decodeBatch(rows, { skipSpecialTokens: true })).to.deep.equal(written);
}

function checkPictures(model, { output }) {
  const pixels = Float32Array.from({ length: 2 * 224 * 224 * 3 }, (_, at) => Math.sin(at ** 1.2 / 99));
  expectOutput(model.forward({ pixelValues: tf.tensor(pixels, [2, 224, 224, 3]) }), output);
}

describe('A published model', function () {
  this.timeout(900_000);
  for (const recorded of JSON.parse(readFileSync(recording, 'utf8'))) {
    it(`gives Python's outputs: ${recorded.name}`, async () => {
      const model = await models[recorded.auto].fromPretrained(recorded.name);
      const tokenizer = recorded.texts && (await models.AutoTokenizer.fromPretrained(recorded.name));
      noGrad(() => (tokenizer ? checkTexts(model, tokenizer, recorded) : checkPictures(model, recorded)));
      model.dispose();
    });
  }
});
