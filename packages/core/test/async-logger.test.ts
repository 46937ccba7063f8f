import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { Fabric, LambdaCallback, LearningRateMonitor, Logger } from 'fulgur';
import { quietTrainer, rejection, Toy, toyData, useScratchFolder } from '../../../test/support/toy.js';

/** Notes each call as it ends. With a delay, later calls are quicker, so that any overlap changes the order. */
class Recorder extends Logger {
  name = 'recorder';
  version = 0;
  calls = [];

  constructor(delay, failsAt = undefined) {
    super();
    Object.assign(this, { delay, failsAt });
  }

  note(call, result = undefined) {
    const end = () => {
      if (this.failsAt?.test(call)) throw new Error('503');
      this.calls.push(call);
      return result;
    };
    return this.delay ? sleep((this.delay = (this.delay + 4) % 7 || 7)).then(end) : end();
  }

  logMetrics = (metrics, step) => this.note(`${step} ${Object.keys(metrics)}`);
  logHyperparams = () => this.note('hyperparams');
  save = () => this.note('save');
  finalize = (status) => this.note(status);
  stateDict = () => this.note('stateDict', { rows: this.calls.length });
  loadStateDict = ({ rows }) => this.note(`loaded ${rows}`);
}

describe('a logger with async methods', () => {
  const scratch = useScratchFolder();

  function fit(logger, hooks = {}, ckptPath = undefined) {
    const model = new Toy();
    model.saveHyperparameters({ size: 2 });
    const callbacks = [new LearningRateMonitor(), new LambdaCallback(hooks)];
    return quietTrainer({ logger, callbacks, maxEpochs: 2, logEveryNSteps: 2 }).fit(model, { ...toyData(), ckptPath });
  }

  it('gets the calls that a synchronous one does, in order, across a resume', async () => {
    const path = join(scratch.path, 'saved.ckpt');
    const [plain, slow] = [new Recorder(0), new Recorder(7)];
    for (const logger of [plain, slow]) {
      await fit(logger, { onTrainBatchStart: (trainer) => trainer.globalStep === 5 && trainer.saveCheckpoint(path) });
      await fit(logger, {}, path);
    }
    expect(plain.calls).to.include.members(['hyperparams', '5 lr-Adam', 'stateDict', 'success']);
    expect(slow.calls).to.eql(plain.calls);
  });

  for (const failsAt of [/hyperparams/, /^3 lr-Adam/, /train_loss/, /val_loss/]) {
    it(`fails the run in the usual way when it rejects at ${failsAt}`, async () => {
      const logger = new Recorder(7, failsAt);
      const seen = [];
      const hooks = { onException: (_trainer, _module, error) => seen.push(error), teardown: () => seen.push('down') };
      const error = await rejection(fit(logger, hooks));
      expect([error.message, seen, logger.calls.at(-1)]).to.eql(['503', [error, 'down'], 'failed']);
    });
  }

  it("is awaited by Fabric's teardown, which throws its rejection", async () => {
    const logger = new Recorder(7, /^2 /);
    const run = (fabric) => [0, 1, 2, 3].forEach((value) => fabric.log('x', value));
    expect((await rejection(new Fabric({ loggers: logger }).launch(run))).message).to.equal('503');
    expect(logger.calls).to.eql(['0 x', '1 x', '3 x', 'failed']);
  });
});
