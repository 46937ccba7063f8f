import { expect } from 'chai';
import { seedEverything, tf } from 'fulgur';
import { AutoModelForCausalLM } from 'fulgur/models';
import { useTemporaryFolder } from '../../../test/support/temporary-folder.js';
import { warningsOf } from '../../core/test/support.js';
import { decode } from '../../nn/test/layers/replay.js';
import { choose } from '../src/generation/choose.js';
import { forbidLeaks, loadRecorded, RECORDED, writeFiles, writeModel } from './support.js';

const [GPT2] = RECORDED.generations;
const rowsOf = (model, ids, options) =>
  tf.tidy(() => model.generate({ inputIds: tf.tensor2d(ids, undefined, 'int32'), ...options }).arraySync());

describe('generate', () => {
  const at = useTemporaryFolder();
  forbidLeaks();

  for (const recorded of RECORDED.generations) {
    it(`gives transformers' tokens for prompts that are padded on the left: ${recorded.title}`, async () => {
      const model = await loadRecorded(at(), recorded);
      for (const [options, expected] of recorded.runs)
        expect(
          tf.tidy(() => model.generate({ ...decode(recorded.inputs), maxNewTokens: 10, ...options }).arraySync()),
        ).to.deep.equal(expected);
      const [options, [unpadded]] = recorded.runs[0];
      expect(rowsOf(model, [unpadded.slice(0, 6)], { maxNewTokens: 10, ...options })).to.deep.equal([unpadded]);
      model.dispose();
    });
  }

  it("draws each token with transformers' probability", () => {
    const DRAWS = 2000;
    for (const { logits, settings, chances } of RECORDED.samplings) {
      const counts = logits.map(() => 0);
      for (let draw = 0; draw < DRAWS; draw++)
        counts[choose(Float32Array.from(logits), [], { ...settings, doSample: true }, (draw + 0.5) / DRAWS)]++;
      // Which of two equal logits top-p keeps is left open.
      const sorted = (values) => values.toSorted((a, b) => a - b);
      sorted(chances).forEach((chance, index) =>
        expect(sorted(counts)[index] / DRAWS).to.be.closeTo(chance, 1 / DRAWS),
      );
      expect(logits[counts.indexOf(Math.max(...counts))]).to.equal(Math.max(...logits));
    }
  });

  it("takes its defaults from the model's file, and its draws from the seed", async () => {
    writeFiles(await writeModel(at(), GPT2), {
      'generation_config.json': { do_sample: true, temperature: 3, max_new_tokens: 8, num_beams: 2 },
    });
    const model = await AutoModelForCausalLM.fromPretrained(at());
    const sample = (seed, options) => (seedEverything(seed), rowsOf(model, [[3], [3]], options));
    expect((await warningsOf(() => sample(0))).join()).to.match(/SETTING_IGNORED .*num_beams/);
    expect(sample(1)).to.deep.equal(sample(1)).and.not.deep.equal(sample(2));
    expect(sample(1)[0]).to.have.length(9).and.not.deep.equal(sample(1)[1]);
    expect(sample(1, { topK: 1 })).to.deep.equal(sample(1, { doSample: false }));
    model.settingsFiles['generation_config.json'] = { temperature: 0, top_k: -1, max_length: 6, bad_words_ids: [] };
    expect(await warningsOf(() => expect(sample(1)[0]).to.have.length(6))).to.deep.equal([]);
    model.dispose();
  });

  it("stops at the model's last position, and refuses padding on the right", async () => {
    const model = await loadRecorded(at(), GPT2);
    const run = () => expect(rowsOf(model, [[3, 4]], { maxNewTokens: 99, eosTokenId: [] })[0]).to.have.length(25);
    expect((await warningsOf(run)).join()).to.include('SEQUENCE_TOO_LONG');
    expect(() => tf.tidy(() => rowsOf(model, [[3, 0]], { attentionMask: tf.tensor([[1, 0]]) }))).to.throw(
      /paddingSide: 'left'/,
    );
    model.dispose();
  });
});
