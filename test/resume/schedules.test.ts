import { expect } from 'chai';
import fc from 'fast-check';
import { optim } from 'fulgur';
import { useTemporaryFolder } from '../support/temporary-folder.js';
import { quietTrainer, rejection, Toy, toyLoader } from '../support/toy.js';
import { atCall } from './rig.js';
import { warningsOf } from './warnings.js';

const oneCycle = (totalSteps) => (optimizer) => new optim.OneCycleLR(optimizer, { maxLr: 0.1, totalSteps });

describe('a schedule that the limits overrun', () => {
  const at = useTemporaryFolder();

  function fit(schedule, { interval = 'step', batchSize = 4, ckptPath = undefined, ...options }) {
    const [model, trainer] = [new Toy(), quietTrainer(options)];
    model.configureOptimizers = () => {
      const optimizer = new optim.Adam(model.parameters());
      return { optimizer, lrScheduler: { scheduler: schedule(optimizer), interval } };
    };
    return { trainer, done: trainer.fit(model, { trainDataloaders: toyLoader(18, { batchSize }), ckptPath }) };
  }
  const saving = (nth) => [atCall('onTrainBatchEnd', nth, (trainer) => trainer.saveCheckpoint(at('a.ckpt')))];

  it('stops a resume before it trains, exactly when it would fail later', async () => {
    const cases = fc.record({
      interval: fc.constantFrom('step', 'step', 'epoch'),
      savedAfter: fc.integer({ min: 1, max: 7 }),
      accumulateGradBatches: fc.constantFrom(1, 2),
      batchSize: fc.constantFrom(4, 4, 3, 7),
      maxEpochs: fc.constantFrom(2, 3, 4),
      maxSteps: fc.constantFrom(-1, 10, 11, 16),
    });
    const property = fc.asyncProperty(cases, async ({ savedAfter, ...options }) => {
      const { interval, accumulateGradBatches } = options;
      const run = async (length) => {
        await fit(oneCycle(length), { interval, accumulateGradBatches, maxEpochs: 2, callbacks: saving(savedAfter) })
          .done;
        let batches = 0;
        const counter = atCall('onTrainBatchStart', 1, () => void batches++);
        const { trainer, done } = fit(oneCycle(length), { ...options, ckptPath: at('a.ckpt'), callbacks: [counter] });
        const code = await done.then(
          () => undefined,
          (error) => error.code,
        );
        return { code, batches, steps: trainer.lrSchedulerConfigs[0].scheduler.lastEpoch };
      };
      const { steps } = await run(100);
      const first = interval === 'epoch' ? 2 : 2 * Math.ceil(5 / accumulateGradBatches);
      expect((await run(Math.max(first, steps))).code).to.equal(undefined);
      if (steps > first) expect(await run(steps - 1)).to.include({ code: 'SCHEDULE_EXHAUSTED', batches: 0 });
    });
    await fc.assert(property, { seed: 1, numRuns: 12 });
  });

  it('is found inside a SequentialLR', async () => {
    const schedule = (optimizer) =>
      new optim.SequentialLR(optimizer, {
        schedulers: [new optim.LinearLR(optimizer), oneCycle(3)(optimizer)],
        milestones: [2],
      });
    await fit(schedule, { callbacks: saving(1) }).done;
    const { trainer, done } = fit(schedule, { maxEpochs: 2, ckptPath: at('a.ckpt') });
    expect((await rejection(done)).message).to.include('OneCycleLR with totalSteps 3');
    expect(trainer.globalStep).to.equal(1);
  });

  it('is a warning for a cosine, which would rise again', async () => {
    const schedule = (optimizer) => new optim.CosineAnnealingLR(optimizer, { tMax: 5 });
    await fit(schedule, { callbacks: saving(1) }).done;
    const resume = (maxEpochs) =>
      warningsOf('SCHEDULE_OVERRUN', () => fit(schedule, { maxEpochs, ckptPath: at('a.ckpt') }).done);
    expect(await resume(1)).to.eql([]);
    expect((await resume(2))[0]).to.include('step 10, past the end of CosineAnnealingLR with tMax 5');
  });

  it('is a warning in a run that counts on stopping early, and in its resume', async () => {
    const stop = () => atCall('onTrainBatchEnd', 2, (trainer) => void (trainer.shouldStop = true));
    const first = () => fit(oneCycle(7), { maxEpochs: 9, callbacks: [...saving(1), stop()] }).done;
    expect((await warningsOf('SCHEDULE_OVERRUN', first))[0]).to.include('step 45');
    const { trainer, done } = fit(oneCycle(7), { maxEpochs: 9, callbacks: [stop()], ckptPath: at('a.ckpt') });
    await done;
    expect(trainer.globalStep).to.equal(3);
  });
});
