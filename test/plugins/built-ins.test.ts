import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import * as fulgur from 'fulgur';
import { BoringModel, conformanceSuite } from 'fulgur/testing';
import { AutoClip } from '../../examples/plugin-autoclip/src/index.js';
import { quietTrainer } from '../support/toy.js';

class TestHPU extends fulgur.HPUAccelerator {
  markStep() {}
}

class Writer extends fulgur.BasePredictionWriter {
  writeOnBatchEnd() {}
  writeOnEpochEnd() {}
}

class WithBackbone extends BoringModel {
  backbone = fulgur.Module.from(fulgur.tf.layers.dense({ inputShape: [32], units: 32 }));
  forward(x) {
    return super.forward(this.backbone.forward(x));
  }
  configureOptimizers() {
    return new fulgur.optim.SGD(this.layer.parameters(), { lr: 0.01, momentum: 0.5 });
  }
}

const FEW_BATCHES = { limitTrainBatches: 4, limitValBatches: 2, limitTestBatches: 2, limitPredictBatches: 2 };
const LOGGED = { trainer: () => ({ logger: true }) };
const csvOf = ({ logDir }) => readFileSync(join(logDir, 'metrics.csv'), 'utf8');
const filesOf = ({ dirpath }) => readdirSync(dirpath);
const untimed = (monitor) => monitor.stateDict().window.map(({ time, ...amounts }) => amounts);

const BUILT_INS = [
  ['accelerator', () => quietTrainer().accelerator],
  ['precision', () => new fulgur.Precision()],
  ['precision', () => new fulgur.MixedPrecision({ precision: 'bf16-mixed' })],
  [
    'precision',
    () => new fulgur.MixedPrecision({ precision: '16-mixed', scaler: new fulgur.GradScaler({ growthInterval: 2 }) }),
  ],
  ['strategy', () => new fulgur.Strategy()],
  ...(fulgur.toolkit.isNativeBackend() ? [['strategy', () => new fulgur.LazyStrategy()]] : []),
  ['strategy', () => new fulgur.DDPStrategy({ lazy: false }), { trainer: () => ({ devices: 1 }) }],
  ['strategy', () => new fulgur.SingleHPUStrategy(), { trainer: () => ({ accelerator: new TestHPU() }) }],
  ['checkpointIO', () => new fulgur.FileCheckpointIO()],
  ['checkpointIO', () => new fulgur.AsyncCheckpointIO()],
  ['checkpointIO', () => new fulgur.HPUCheckpointIO()],
  ['logger', (saveDir) => new fulgur.CSVLogger({ saveDir }), { ignoreState: ['id'], observe: csvOf }],
  ['logger', (saveDir) => new fulgur.TensorBoardLogger({ saveDir }), { ignoreState: ['id'] }],
  ['callback', () => new fulgur.ModelCheckpoint({ monitor: 'val_loss', saveTopK: 2 }), { observe: filesOf }],
  ['callback', () => new fulgur.EarlyStopping({ monitor: 'val_loss', patience: 9 })],
  ['callback', (dirpath) => new fulgur.OnExceptionCheckpoint({ dirpath })],
  ['callback', () => new fulgur.Timer(), { ignoreState: ['trainingSeconds'] }],
  ['callback', () => new fulgur.ModelSummary()],
  ['callback', () => new fulgur.ProgressBar({ stream: new PassThrough().resume() })],
  [
    'callback',
    () => new fulgur.GradientAccumulationScheduler({ scheduling: { 0: 1, 2: 2 } }),
    { trainer: () => ({ accumulateGradBatches: 1 }) },
  ],
  ['callback', () => new fulgur.EMAWeightAveraging({ decay: 0.5 })],
  ['callback', () => new fulgur.WeightAveraging()],
  [
    'callback',
    () => new fulgur.BackboneFinetuning({ unfreezeBackboneAtEpoch: 1 }),
    { model: () => new WithBackbone(), trainer: () => FEW_BATCHES },
  ],
  ['callback', () => new fulgur.LearningRateMonitor(), LOGGED],
  ['callback', () => new fulgur.DeviceStatsMonitor(), LOGGED],
  [
    'callback',
    () => new fulgur.ThroughputMonitor({ windowSize: 2 }),
    { ...LOGGED, ignoreState: ['window'], observe: untimed },
  ],
  ['callback', () => new fulgur.LeakDetector()],
  ['callback', () => new fulgur.LambdaCallback({ onTrainBatchEnd() {} })],
  ['callback', () => new Writer({ writeInterval: 'batch_and_epoch' })],
  ['callback', () => new AutoClip()],
];

describe('conformance of the built-ins', () => {
  const { log } = console;

  async function quietly(run) {
    console.log = () => {};
    try {
      await run();
    } finally {
      console.log = log;
    }
  }

  for (const [kind, create, options] of BUILT_INS) {
    const label = String(create)
      .replace(/^.*?=>\s*(new )?(\w+\.)?/s, '')
      .replace(/\s+/g, ' ')
      .slice(0, 60);
    for (const { name, run } of conformanceSuite(kind, create, options)) it(`${label}: ${name}`, () => quietly(run));
  }
});

describe('the built-in plugins', () => {
  const PACKAGES = fileURLToPath(new URL('../../packages', import.meta.url));
  const offered = new Set([fulgur, fulgur.optim, fulgur.toolkit].flatMap(Object.keys));

  for (const name of ['callbacks', 'loggers', 'models', 'plugins-precision', 'strategies']) {
    it(`of packages/${name} import nothing that a third party cannot`, () => {
      const folder = join(PACKAGES, name, 'src');
      const files = readdirSync(folder, { recursive: true }).filter((file) => file.endsWith('.ts'));
      const imports = files.flatMap((file) => [
        ...readFileSync(join(folder, file), 'utf8').matchAll(/^import \{([^}]+)\} from '@fulgur\//gm),
      ]);
      const values = imports.flatMap(([, list]) => list.split(',').map((each) => each.trim().split(' ')[0]));
      expect(values).not.to.have.length(0);
      const lacking = values.filter((value) => value && value !== 'type' && !offered.has(value));
      expect([...new Set(lacking)], 'Export these from src/toolkit.ts').to.deep.equal([]);
    });
  }
});
