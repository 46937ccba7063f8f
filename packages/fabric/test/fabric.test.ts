import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  CSVLogger,
  enableGrad,
  Fabric,
  GradScaler,
  MixedPrecision,
  mseLoss,
  noGrad,
  optim,
  seedEverything,
  tf,
} from 'fulgur';
import { expectValues } from '../../../test/support/expect-values.js';
import {
  quietTrainer,
  rejection,
  Toy,
  toyDataset,
  toyLoader,
  useScratchFolder,
  weightsOf,
} from '../../../test/support/toy.js';
import { launchedRank, OneOfTwo, setUpToy, STRATEGIES } from './support.js';

const float16 = (options) => new MixedPrecision({ precision: '16-mixed', scaler: new GradScaler(options) });
const fails = (fn, code, text = '') => expect(fn).to.throw(text).with.property('code', code);

describe('Fabric', () => {
  const scratch = useScratchFolder();

  for (const strategy of STRATEGIES) {
    for (const precision of [32, 16]) {
      it(`gives the Trainer's weights and leaks nothing, under ${strategy} in precision ${precision}`, async () => {
        const { fabric, model, step } = setUpToy({ strategy, precision });
        const [loader, counts] = [fabric.setupDataloaders(toyLoader()), []];
        for (let epoch = 0; epoch < 4; epoch++) {
          for await (const batch of loader) step(batch);
          counts.push(tf.memory().numTensors);
        }
        await fabric.teardown();
        const reference = new Toy();
        await quietTrainer({ precision, maxEpochs: 4, gradientClipVal: 1 }).fit(reference, {
          trainDataloaders: toyLoader(),
        });
        expect(weightsOf(model)).to.deep.equal(weightsOf(reference));
        expect(counts[3]).to.equal(counts[1]);
      });
    }
  }

  if (STRATEGIES.includes('lazy')) {
    it('runs forward, loss, backward, clipping and the step as one graph, and nothing after them', async () => {
      const { fabric, model, optimizer } = setUpToy({ strategy: 'lazy' });
      const [[x, y], { stats }] = [toyDataset().tensors, fabric.strategy];
      const runsOf = (fn) => {
        const before = stats.graphRuns;
        fn();
        return stats.graphRuns - before;
      };
      const step = () =>
        enableGrad(() => {
          optimizer.zeroGrad();
          fabric.backward(mseLoss(model.forward(x), y));
          fabric.clipGradients(model, optimizer, { maxNorm: 1, errorIfNonfinite: false });
          optimizer.step();
        });
      const evaluate = () => noGrad(() => model.forward(x)).dispose();
      for (let warmUp = 0; warmUp < 12; warmUp++) for (const run of [step, evaluate]) run();
      expect(runsOf(step)).to.equal(1);
      expect(runsOf(evaluate)).to.equal(1);
      expect(() => enableGrad(() => expect.fail(`after ${model.forward(x).shape}`))).to.throw('after');
      expect(runsOf(() => noGrad(() => [0, 1].forEach(() => x.square().dataSync())))).to.equal(0);
      await fabric.teardown();
    });

    it("records under 'ddp' too", () => {
      const { fabric, step } = setUpToy({ strategy: 'ddp', devices: 1 });
      for (let count = 0; count < 6; count++) step(toyDataset().tensors);
      expect(fabric.strategy.profilerSummary()).to.match(/[1-9]\d* planned/);
      return fabric.teardown();
    });
  }

  it('returns from set-up what it was given, in order', () => {
    const [fabric, toy] = [new Fabric(), new Toy()];
    const [a, b, c] = [0, 1, 2].map(() => new optim.SGD(toy.parameters()));
    const scheduler = new optim.StepLR(a, { stepSize: 1 });
    const [model, first, second, last] = fabric.setup(toy, a, b, { scheduler });
    expect([model.module === toy, first.optimizer === a, second.optimizer === b, last === scheduler]).not.to.include(
      false,
    );
    expect(fabric.setupOptimizers(c).optimizer).to.equal(c);
  });

  it('refuses bad input', () => {
    const { fabric, model, optimizer, original } = setUpToy();
    fails(() => new Fabric({ logger: 'csv' }), 'UNKNOWN_OPTION', 'loggers');
    fails(() => fabric.setup(model), 'ALREADY_SET_UP');
    fails(() => fabric.setupOptimizers(optimizer), 'ALREADY_SET_UP');
    fails(() => fabric.setupDataloaders(fabric.setupDataloaders([1])), 'ALREADY_SET_UP');
    fails(() => fabric.setupDataloaders(toyDataset()), 'INVALID_DATA_SOURCE');
    fails(() => fabric.setupDataloaders(undefined), 'INVALID_DATA_SOURCE');
    fails(() => fabric.setup(tf.sequential()), 'INVALID_OPTION', 'Module.from');
    fails(() => fabric.setupOptimizers(), 'INVALID_OPTION');
    fails(() => fabric.clipGradients(model, optimizer, {}), 'INVALID_OPTION', 'neither');
    fails(() => fabric.clipGradients(model, optimizer, { clipVal: 1, maxNorm: 1 }), 'INVALID_OPTION', 'both');
    fails(() => fabric.noBackwardSync(original, () => {}), 'INVALID_OPTION', 'setup returned');
    fails(() => fabric.noBackwardSync(model, async () => {}), 'ASYNC_NOT_ALLOWED');
    fails(() => fabric.log('x', original.weight), 'INVALID_LOG_VALUE');
    fails(() => fabric.broadcast(1, { src: 1 }), 'INVALID_OPTION');
    fails(() => new Fabric({ strategy: new OneOfTwo(0) }).setup(new Toy()), 'NOT_LAUNCHED');
    fails(() => setUpToy({ precision: 16 }, optim.LBFGS), 'SCALER_INCOMPATIBLE');
  });

  it('clips unscaled gradients, and leaves an overflow to the scaler', () => {
    const clipped = (precision, slope, options) => {
      const { fabric, model, optimizer } = setUpToy({ precision }, optim.SGD, { lr: 1 });
      enableGrad(() =>
        fabric.backward(
          model.weight
            .mul([[3], [4]])
            .sum()
            .mul(slope),
        ),
      );
      const norm = fabric.clipGradients(model, optimizer, options)?.arraySync();
      optimizer.step();
      return [norm, weightsOf(model)[1], fabric.precisionPlugin.lastStepSkipped];
    };
    expect(clipped(16, 1, { maxNorm: 9, normType: 1 })).to.deep.equal([7, -3.75, false]);
    expect(clipped(16, 1, { clipVal: 2 })).to.deep.equal([undefined, -1.75, false]);
    expect(clipped(16, Infinity, { maxNorm: 1 })).to.deep.equal([Infinity, 0.25, true]);
    fails(() => clipped(32, Infinity, { maxNorm: 1 }), 'NON_FINITE_GRADIENT');
  });

  it('autocasts a region', () =>
    void noGrad(() => {
      const product = () => tf.tensor([[70000]]).matMul(tf.ones([1, 1]));
      expectValues(new Fabric({ precision: 16 }).autocast(product), [Infinity]);
    }));

  it('raises the hooks of a step, and calls callbacks in order, awaiting the async ones', async () => {
    const seen = [];
    const callbacks = [
      {
        onEpoch: async (epoch) => seen.push(await Promise.resolve(`slow ${epoch}`)),
        onAfterSetup: () => seen.push('setup'),
      },
      { on_epoch: (epoch) => seen.push(`quick ${epoch}`), onAfterOptimizerStep: () => seen.push('stepped') },
    ];
    const { fabric, original, step } = setUpToy({ callbacks });
    for (const [name, hook] of Object.entries(fabric.hooks))
      hook.tap('test', (host, module) => void seen.push(host === fabric && module === original && name));
    step(toyDataset().tensors);
    await fabric.call('onEpoch', 3);
    expect(seen.join()).to.equal('setup,onBeforeBackward,onAfterBackward,onBeforeOptimizerStep,stepped,slow 3,quick 3');
  });

  it('reduces gradients after a backward pass, or under noBackwardSync before the step', async () => {
    const [fabric, toy] = [await launchedRank(0), new Toy()];
    const [model, optimizer] = fabric.setup(toy, new optim.SGD(toy.parameters()));
    const backward = () => enableGrad(() => fabric.backward(model.bias.sum()));
    const calls = [
      () => fabric.noBackwardSync(model, backward),
      () => optimizer.step(),
      () => fabric.noBackwardSync(model, backward, { enabled: false }),
      () => optimizer.step(),
    ];
    expect(calls.map((call) => (call(), fabric.strategy.reductions))).to.deep.equal([0, 1, 2, 2]);
  });

  it('gathers and reduces nested tensors and numbers', async () => {
    const [alone, first] = [
      new Fabric(),
      await launchedRank(0, (value) => (typeof value === 'number' ? 5 : value.neg())),
    ];
    noGrad(() => {
      const data = { x: tf.tensor([1, 2]), counts: [1] };
      expect([alone, first].map((fabric) => fabric.allGather(data).x.arraySync())).to.deep.equal([
        [1, 2],
        [
          [1, 2],
          [-1, -2],
        ],
      ]);
      expect(first.allGather(data).counts).to.deep.equal([[1, 5]]);
      expect(
        [undefined, 'sum', 'min', 'max'].map((reduceOp) => first.allReduce(data, { reduceOp }).counts[0]),
      ).to.deep.equal([3, 6, 1, 5]);
      expectValues(alone.allReduce(data).x, [1, 2]);
    });
  });

  it('launches a function, whose logs are written even if it fails', async () => {
    const fabric = new Fabric({ loggers: new CSVLogger({ saveDir: scratch.path }) });
    expect(await fabric.launch((given, x) => given === fabric && x, 7)).to.equal(7);
    const error = await rejection(
      fabric.launch(() => {
        noGrad(() => fabric.log('loss', tf.scalar(0.5), { step: 4 }));
        fabric.logDict({ loss: 0.25 });
        throw new Error('mine');
      }),
    );
    expect(error.message).to.equal('mine');
    const rows = readFileSync(join(fabric.logger.logDir, 'metrics.csv'), 'utf8').trim().split(/\r?\n/);
    expect(rows.map((row) => row.split(',').sort().join())).to.deep.equal(['loss,step', '0.5,4', '0.25,5']);
  });

  it("takes a method's only option by position too", async () => {
    const fabric = await launchedRank(0, () => 5, { loggers: new CSVLogger({ saveDir: scratch.path }) });
    const toy = new Toy();
    const [model, optimizer] = fabric.setup(toy, toy.configureOptimizers());
    expect(fabric.allReduce(1, 'sum')).to.equal(6);
    expect(() => fabric.broadcast(1, 2)).to.throw('src must be a rank below 2');
    enableGrad(() => fabric.noBackwardSync(model, () => fabric.backward(model.weight.sum()), false));
    expect(fabric.strategy.reductions).to.equal(1);
    const path = join(scratch.path, 'a.ckpt');
    await fabric.save(path, { step: 1 });
    expect(await fabric.load(path, { optimizer }, false)).to.eql({ step: 1 });
    fabric.log('loss', 1, 7);
    fabric.logDict({ loss: 2 }, 9);
    await fabric.teardown();
    expect(readFileSync(join(fabric.logger.logDir, 'metrics.csv'), 'utf8')).to.equal('loss,step\n1,7\n2,9\n');
  });

  it('writes nothing on other ranks', async () => {
    const saveDir = join(scratch.path, 'out');
    const fabric = await launchedRank(1, undefined, { loggers: new CSVLogger({ saveDir }) });
    fabric.log('loss', 1);
    await fabric.save(join(saveDir, 'a.ckpt'), { step: 1 });
    await fabric.teardown();
    expect(existsSync(saveDir)).to.equal(false);
  });

  it('resumes exactly in float16, from the middle of a shuffled epoch', async () => {
    const path = join(scratch.path, 'run.ckpt');
    const run = async (resume) => {
      seedEverything(resume ? 2 : 1);
      const { fabric, model, optimizer, step } = setUpToy({
        precision: float16({ initScale: 1000, growthFactor: 7, growthInterval: 2 }),
      });
      const scheduler = new optim.ExponentialLR(optimizer, { gamma: 0.9 });
      const loader = fabric.setupDataloaders(toyLoader(16, { shuffle: true }));
      const state = { model, optimizer, scheduler, loader, epoch: 0, step: 0 };
      if (resume) expect(await fabric.load(path, state)).to.deep.equal({});
      for (; state.epoch < 3; state.epoch++) {
        for await (const batch of loader) {
          step(batch);
          if (!fabric.precisionPlugin.lastStepSkipped) scheduler.step();
          if (++state.step === 7) await fabric.save(path, state);
        }
      }
      return [weightsOf(model), state.step, fabric.precisionPlugin.stateDict()];
    };
    expect(await run(false)).to.deep.equal(await run(true));
  });

  it('filters, loads in part, and makes tensors of the other entries only when they are read', async () => {
    const path = join(scratch.path, 'part.ckpt');
    const { fabric, model, optimizer, step } = setUpToy();
    step(toyDataset().tensors);
    const [fresh, average] = [new Toy(), tf.variable(tf.zeros([1]))];
    const before = tf.memory().numTensors;
    await fabric.save(
      path,
      { model, optimizer, average: model.bias, note: null },
      { filter: { model: (name) => name === 'bias' } },
    );
    expect((await rejection(fabric.save(path, { model }, { filter: { modle: () => true } }))).code).to.equal(
      'UNKNOWN_OPTION',
    );
    expect((await rejection(fabric.load(path, { model: fresh, epoch: 0 }))).message).to.include('has no epoch');
    expect((await rejection(fabric.load(path, { model: fresh }))).code).to.equal('STATE_DICT_MISMATCH');
    const rest = await fabric.load(path, { model: fresh, average, epoch: 0 }, { strict: false });
    expect(weightsOf(fresh)).to.deep.equal([0.5, 0.25, weightsOf(model)[2]]);
    expectValues(average, model.bias.dataSync(), 0);
    expect([Object.keys(rest), rest.note, tf.memory().numTensors]).to.deep.equal([['optimizer', 'note'], null, before]);
    noGrad(() => void rest.optimizer);
    expectValues(rest.optimizer.state[0].expAvg, optimizer.stateOf(model.weight).expAvg.dataSync(), 0);
  });
});
