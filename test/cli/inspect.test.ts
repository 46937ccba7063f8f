import { expect } from 'chai';
import { FileCheckpointIO, MeanMetric, ModelCheckpoint, tf } from 'fulgur';
import { quietTrainer, Toy, toyData } from '../support/toy.js';
import { fulgur, refusal, succeeds, useProject } from './support.js';

describe('fulgur inspect', () => {
  const { write } = useProject();

  it('shows text from the file as text, and entries of any shape', async () => {
    const weight = tf.zeros([2, 3]);
    const checkpoint = { stateDict: { 'a\x1b[2J\nb': weight }, ranks: 7, 'note\u202e': ['\x9b', { x: 1 }] };
    await new FileCheckpointIO().saveCheckpoint(checkpoint, 'odd.ckpt');
    weight.dispose();
    const { stdout } = await succeeds('inspect', 'odd.ckpt');
    expect(stdout).to.include('a\\u{1b}[2J\\u{a}b  float32 [2, 3]').and.include('note\\u{202e}');
    expect(stdout).to.match(/Resumable +no/);
    expect(stdout.replaceAll('\n', '')).not.to.match(/[\p{Cc}\p{Cf}]/u);
  });

  it("shows the values of the checkpoint's own epoch", async () => {
    const model = new Toy();
    model.mean = new MeanMetric();
    model.onTrainBatchEnd = (_outputs, [, y]) => {
      model.mean.update(y);
      model.log('mean', model.mean, { onStep: false, onEpoch: true });
      model.log('seen', model.globalStep, { onStep: true, onEpoch: true });
    };
    const saver = new ModelCheckpoint({ dirpath: '.' });
    await quietTrainer({ maxEpochs: 2, enableCheckpointing: true, callbacks: [saver] }).fit(model, toyData());
    const { stdout } = await succeeds('inspect', saver.bestModelPath);
    for (const line of [/seen_step +8$/m, /seen_epoch +6.5$/m, /val_loss +\d/]) expect(stdout).to.match(line);
    expect(stdout, "the first epoch's value").not.to.match(/^ +mean /m);
    expect(stdout).to.match(/^ +Kernels +(TensorFlow|tfjs)/m);
  });

  it('exits with 2 for a missing file, and 1 for one that is no checkpoint', async () => {
    expect(await refusal('inspect', 'absent.ckpt')).to.include("There is no file at 'absent.ckpt'");
    const { status, stderr } = await fulgur('inspect', write('text.ckpt', 'not a checkpoint at all'));
    expect(status).to.equal(1);
    expect(stderr)
      .to.match(/^error \[CHECKPOINT_FOREIGN\]: .*text\.ckpt/)
      .and.not.include('/src/');
  });
});
