// Each scenario needs a process of its own, whose memory it measures or limits. It prints its findings as JSON.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';

const MIB = 2 ** 20;
const QUIET = { logger: false, enableCheckpointing: false, enableProgressBar: false, enableModelSummary: false };

const mibOf = (field) => readFileSync('/proc/self/status', 'utf8').match(new RegExp(`${field}:\\s+(\\d+)`))[1] / 1024;

/** Fits one weight of `mib` MiB with Adam. `loss` is given the weight and the batch. */
async function prepare(mib, loss, options = {}) {
  const { LightningModule, optim, tf, Trainer } = await import('fulgur');
  class Task extends LightningModule {
    weight = tf.tidy(() => tf.variable(tf.ones([mib, MIB / 4])));
    trainingStep(batch) {
      return loss(this.weight, batch);
    }
    configureOptimizers() {
      return new optim.Adam(this.parameters());
    }
  }
  const [task, trainer] = [new Task(), new Trainer({ ...QUIET, maxEpochs: 1, ...options })];
  return { tf, task, trainer, fit: (trainDataloaders) => trainer.fit(task, { trainDataloaders }) };
}

// A worker does not inherit the loader that makes 'fulgur' the sources.
const startWorker = () =>
  new Worker(`import('tsx/esm/api').then(({ register }) => (register(), import(${JSON.stringify(import.meta.url)})))`, {
    eval: true,
  });

const SCENARIOS = {
  /** The growth of the peak, in sizes of the weight, over a run and a second one that takes up its parked state. */
  async peak() {
    await import('fulgur');
    const before = mibOf('RssAnon');
    const { fit, task, trainer } = await prepare(128, (weight) => weight.mean());
    await fit([1, 2, 3]);
    trainer.optimizers[0].stateOf(task.weight);
    return (mibOf('VmHWM') - mibOf('RssFile') - before) / 128;
  },

  async failedStep() {
    const { tf, task, trainer, fit } = await prepare(1, (weight, side) => {
      const spent = tf.fill([side, side, side], 1).mean();
      return weight.mean().mul(spent);
    });
    const handles = () => tf.backend().binding.getNumOfTensors();
    const state = () =>
      tf.tidy(() => [task.weight, trainer.optimizers[0].stateOf(task.weight).expAvg].map((x) => x.sum().arraySync()));
    let before;
    task.onTrainBatchStart = (_, index) => void (index === 2 && (before = state()));
    const handlesBefore = handles();
    const { code, message } = await fit([2, 2, 2 ** 15]).catch((error) => error);
    return { code, message, leaked: handles() - handlesBefore, before, after: state() };
  },

  async transfers() {
    const { tf } = await import('fulgur');
    const [array, tensor] = [new Float32Array(64 * MIB), tf.ones([64 * MIB])];
    spawnSync('prlimit', ['--pid', `${process.pid}`, `--data=${(mibOf('VmData') + 128) * MIB}`]);
    const { numTensors } = tf.memory();
    const codes = [() => tf.tensor(array), () => tensor.dataSync()].map((transfer) => {
      try {
        return transfer().constructor.name;
      } catch ({ code }) {
        return code;
      }
    });
    return { codes, leaked: tf.memory().numTensors - numTensors };
  },

  /** The resident MiB that each terminated worker leaves behind. */
  async workers() {
    const sizes = [];
    for (let job = 0; job < 2; job++) {
      const worker = startWorker();
      await once(worker, 'message');
      const training = mibOf('RssAnon');
      // By then it is most likely inside a program.
      await setTimeout(50);
      await worker.terminate();
      sizes.push({ training, ended: mibOf('RssAnon') });
    }
    return sizes;
  },
};

if (isMainThread) console.log(JSON.stringify(await SCENARIOS[process.argv[2]]()));
else {
  const { task, fit } = await prepare(64, (weight) => weight.mean(), { maxEpochs: 1000 });
  task.onTrainEpochEnd = () => parentPort.postMessage('training');
  await fit([1, 2]);
}
