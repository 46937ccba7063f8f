import { expect } from 'chai';
import { optim } from 'fulgur';
import { expectClose, expectError, fixture, useProblem } from './problem.js';

describe('warm-up schedules', () => {
  const { variable } = useProblem();
  const sgd = () => new optim.SGD([{ params: variable([1]) }, { params: variable([1]), lr: 0.02 }], { lr: 0.1 });

  function follow(scheduler, rows) {
    for (const row of rows) {
      expectClose(
        scheduler.optimizer.paramGroups.map((group) => group.lr),
        row,
        1e-13,
      );
      scheduler.step();
    }
  }

  for (const { name, options, rows } of fixture('warmup').cases) {
    it(`${name} ${JSON.stringify(options)} matches transformers, wherever it is resumed`, () => {
      for (let stop = 0; stop <= rows.length; stop++) {
        const [first, second] = [optim[name](sgd(), options), optim[name](sgd(), options)];
        follow(first, rows.slice(0, stop));
        second.optimizer.loadStateDict(first.optimizer.stateDict());
        second.loadStateDict(JSON.parse(JSON.stringify(first.stateDict())));
        follow(second, rows.slice(stop));
        follow(optim[name](first.optimizer, { ...options, lastEpoch: stop - 1 }), rows.slice(stop));
      }
    });
  }

  it('refuses bad options by name', () => {
    const linear = (options) => () => optim.getLinearScheduleWithWarmup(sgd(), options);
    expectError(linear({ numWarmupSteps: 2 }), 'INVALID_OPTION', 'numTrainingSteps');
    expectError(linear({ numWarmupSteps: 2, numTrainingSteps: Infinity }), 'INVALID_OPTION', 'set maxSteps');
    expectError(linear({ numWarmupSteps: -1, numTrainingSteps: 4 }), 'INVALID_OPTION', 'numWarmupSteps');
    expect(linear({ numWarmupSteps: 1, numTrainingSteps: 4, numCycles: 1 })).to.throw('numCycles');
    expect(linear(100)).to.throw('getLinearScheduleWithWarmup');
    const tooHigh = { numWarmupSteps: 1, numTrainingSteps: 4, lrEnd: 0.1 };
    expectError(() => optim.getPolynomialDecayScheduleWithWarmup(sgd(), tooHigh), 'INVALID_OPTION', 'lr of 0.1');
  });
});
