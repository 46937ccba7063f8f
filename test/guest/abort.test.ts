import { getEventListeners } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { LambdaCallback, tf, Tuner } from 'fulgur';
import { quietTrainer, rejection, Toy, toyData, toyLoader, useScratchFolder, weightsOf } from '../support/toy.js';

describe("a run's AbortSignal", () => {
  const scratch = useScratchFolder();
  const trainerWith = (hooks, options = {}) =>
    quietTrainer({ maxEpochs: 2, defaultRootDir: scratch.path, callbacks: new LambdaCallback(hooks), ...options });
  const hasSaved = () => existsSync(join(scratch.path, 'checkpoints/interrupted.ckpt'));
  let controller, signal;
  beforeEach(() => ({ signal } = controller = new AbortController()));

  const stepsAt = { setup: 0, onTrainBatchStart: 1, onValidationBatchStart: 4, onFitEnd: 8, teardown: 8 };
  for (const [hook, steps] of Object.entries(stepsAt)) {
    it(`aborted in ${hook}, saves after ${steps} steps, rejects, and resumes exactly`, async () => {
      const [whole, aborted, resumed, data] = [new Toy(), new Toy(), new Toy(), toyData()];
      await trainerWith({}).fit(whole, data);
      const trainer = trainerWith({ [hook]: () => controller.abort('enough') }, { numSanityValSteps: 0 });
      const { numTensors } = tf.memory();
      const error = await rejection(trainer.fit(aborted, { ...data, signal }));
      expect(error).to.include({ name: 'AbortError', code: 'INTERRUPTED', cause: 'enough' });
      expect([trainer.globalStep, hasSaved(), tf.memory().numTensors]).to.eql([steps, true, numTensors]);
      await trainerWith({}).fit(resumed, { ...data, ckptPath: 'last' });
      expect(weightsOf(resumed)).to.eql(weightsOf(whole));
    });
  }

  for (const method of ['validate', 'test', 'predict']) {
    it(`stops ${method} after the batch`, async () => {
      const model = new Toy();
      let steps = 0;
      model.validationStep = model.testStep = model.predictStep = () => void (steps++, controller.abort());
      const error = await rejection(trainerWith({})[method](model, { dataloaders: toyLoader(), signal }));
      expect([error.code, steps, hasSaved()]).to.eql(['INTERRUPTED', 1, false]);
    });
  }

  it('stops lrFind, which puts the weights back', async () => {
    const model = Object.assign(new Toy(), { lr: 1, onTrainBatchEnd: () => controller.abort() });
    const error = await rejection(new Tuner(trainerWith({})).lrFind(model, { ...toyData(), signal }));
    expect([error.code, weightsOf(model), hasSaved()]).to.eql(['INTERRUPTED', weightsOf(new Toy()), false]);
  });

  it('saves though the abort also breaks a hook', async () => {
    const trainer = trainerWith({ onTrainEpochEnd: () => (controller.abort(), signal.throwIfAborted()) });
    const error = await rejection(trainer.fit(new Toy(), { ...toyData(), signal }));
    expect([error.code, hasSaved()]).to.eql(['HOOK_FAILED', true]);
  });

  it('starts nothing if it is aborted already, and leaves no listener after a run', async () => {
    const listeners = [];
    const setup = () => void listeners.push(process.listenerCount('SIGTERM'));
    setup();
    const trainer = trainerWith({ setup });
    const error = await rejection(trainer.fit(new Toy(), { ...toyData(), signal: AbortSignal.abort() }));
    expect([error.code, hasSaved()]).to.eql(['INTERRUPTED', false]);
    await trainer.fit(new Toy(), { ...toyData(), signal });
    await trainerWith({ setup }, { handleSignals: false }).fit(new Toy(), toyData());
    expect(listeners.map((count) => count - listeners[0])).to.eql([0, 1, 0]);
    expect(getEventListeners(signal, 'abort')).to.eql([]);
  });
});
