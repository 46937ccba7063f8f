import { join } from 'node:path';
import { expect } from 'chai';
import { optim } from 'fulgur';
import { quietTrainer, Toy, toyData, useScratchFolder, weightsOf } from '../../../test/support/toy.js';
import { warningsOf } from './support.js';

class Warmed extends Toy {
  rates = [];

  constructor(
    readonly wrap = (scheduler) => scheduler,
    readonly length = undefined,
  ) {
    super();
  }

  onBeforeOptimizerStep(optimizer) {
    this.rates.push(optimizer.paramGroups[0].lr);
  }

  configureOptimizers() {
    const optimizer = new optim.Adam(this.parameters(), { lr: 1 });
    const numTrainingSteps = this.length ?? this.trainer.estimatedSteppingBatches;
    const scheduler = optim.getLinearScheduleWithWarmup(optimizer, { numWarmupSteps: 2, numTrainingSteps });
    return { optimizer, lrScheduler: this.wrap(scheduler) };
  }
}

describe('a warm-up schedule under the Trainer', () => {
  const scratch = useScratchFolder();
  const options = { maxEpochs: 3, accumulateGradBatches: 3 };
  const ratesOf = async (model) => (await quietTrainer(options).fit(model, toyData()), model.rates);

  it('steps with the optimizer unless it is given an interval', async () => {
    const perStep = [0, 0.5, 1, 0.75, 0.5, 0.25];
    const inSequence = (part) => new optim.SequentialLR(part.optimizer, { schedulers: [part], milestones: [] });
    const warnings = await warningsOf(async () => {
      for (const wrap of [undefined, (scheduler) => ({ scheduler }), inSequence])
        expect(await ratesOf(new Warmed(wrap))).to.deep.equal(perStep);
    });
    expect(warnings).to.deep.equal([]);
    const perEpoch = new Warmed((scheduler) => ({ scheduler, interval: 'epoch' }));
    expect(await ratesOf(perEpoch)).to.deep.equal([0, 0, 0.5, 0.5, 1, 1]);
  });

  it('warns when it is shorter than the run', async () => {
    const [warning] = await warningsOf(() => ratesOf(new Warmed(undefined, 3)));
    expect(warning).to.match(/^SCHEDULE_OVERRUN.*step 6.*numTrainingSteps 3/);
  });

  it('resumes exactly, and follows a longer run', async () => {
    const [whole, resumed, longer] = [new Warmed(), new Warmed(), new Warmed()];
    const ckptPath = join(scratch.path, 'a.ckpt');
    whole.onTrainBatchEnd = async (_outputs, _batch, batchIdx) => {
      if (whole.currentEpoch === 1 && batchIdx === 2) await whole.trainer.saveCheckpoint(ckptPath);
    };
    await ratesOf(whole);
    await quietTrainer(options).fit(resumed, { ...toyData(), ckptPath });
    expect(weightsOf(resumed)).to.deep.equal(weightsOf(whole));
    await quietTrainer({ ...options, maxEpochs: 5 }).fit(longer, { ...toyData(), ckptPath });
    expect(longer.rates).to.deep.equal([0.75, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125]);
  });
});
