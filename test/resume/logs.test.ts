import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import fc from 'fast-check';
import { CSVLogger, HookStage, LambdaCallback, LearningRateMonitor, TensorBoardLogger } from 'fulgur';
import { readEvents } from '../../packages/loggers/test/read-events.js';
import { useTemporaryFolder } from '../support/temporary-folder.js';
import { quietTrainer, rejection, Toy, toyLoader } from '../support/toy.js';
import { atCall } from './rig.js';

class Talkative extends Toy {
  constructor() {
    super();
    this.saveHyperparameters({ size: 2 });
  }

  validationStep(batch) {
    this.log('val_loss', this.loss(batch), { onStep: true, onEpoch: true });
  }
}

describe("a resumed run's logs", () => {
  const at = useTemporaryFolder();

  function fit(name, options, callbacks = [], ckptPath = undefined) {
    const logger = [new CSVLogger(at(name), { name: 'csv' }), new TensorBoardLogger(at(name), { name: 'board' })];
    const greeter = new LambdaCallback({
      onTrainStart: () => logger.forEach((each) => each.logMetrics({ greeting: 1 }, 0)),
    });
    const trainer = quietTrainer({
      ...options,
      maxEpochs: 2,
      logEveryNSteps: 1,
      logger,
      callbacks: [new LearningRateMonitor({ loggingInterval: 'step' }), greeter, ...callbacks],
    });
    return trainer.fit(new Talkative(), { trainDataloaders: toyLoader(24), valDataloaders: toyLoader(8), ckptPath });
  }

  const read = (name) => ({
    csv: readFileSync(at(name, 'csv/version_0/metrics.csv'), 'utf8').split('\n').sort(),
    board: readEvents(at(name, 'board/version_0'))
      .map(({ tag, step, scalar }) => `${tag}@${step}=${scalar}`)
      .sort(),
  });

  it("equal the uninterrupted run's, whichever values share a step", async () => {
    const options = fc.record({
      accumulateGradBatches: fc.constantFrom(1, 3, 4),
      valCheckInterval: fc.constantFrom(1, 2),
    });
    const hook = fc.constantFrom('onTrainBatchStart', 'onTrainBatchEnd', 'onValidationBatchEnd', 'onValidationEnd');
    const stop = fc.record({ hook, nth: fc.integer({ min: 1, max: 2 }), more: fc.nat(1) });
    let count = 0;
    const property = fc.asyncProperty(
      options,
      fc.array(stop, { minLength: 1, maxLength: 2 }),
      async (options, stops) => {
        const [whole, parts] = [`whole${count}`, `parts${count++}`];
        await fit(whole, options);
        let ckptPath;
        for (const { hook, nth, more } of stops) {
          const save = atCall(hook, nth, (trainer) => trainer.saveCheckpoint(at('a.ckpt')));
          const crash = atCall(hook, nth + more, () => Promise.reject(new Error('Crashed')), HookStage.checkpoints + 1);
          expect((await rejection(fit(parts, options, [save, crash], ckptPath))).message).to.include('Crashed');
          ckptPath = at('a.ckpt');
        }
        await fit(parts, options, [], ckptPath);
        expect(read(parts)).to.eql(read(whole));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 15, endOnFailure: true });
  });
});
