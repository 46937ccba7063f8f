// Programs that have Trainers as guests. Each prints what it lived to see.
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Fabric, LambdaCallback, Trainer } from 'fulgur';
import { quietTrainer, Toy, toyData, toyLoader } from '../support/toy.js';

const [scenario, folder, hook] = process.argv.slice(2);
const terminate = () => void process.kill(process.pid, 'SIGTERM');

const fit = (name, hooks, options = {}, signal = undefined) =>
  quietTrainer({ defaultRootDir: join(folder, name), callbacks: new LambdaCallback(hooks), ...options }).fit(
    new Toy(),
    { ...toyData(), signal },
  );
const endless = { maxEpochs: -1 };
const terminateOnce = { onTrainBatchEnd: ({ globalStep }) => void (globalStep === 2 && terminate()) };

const SCENARIOS = {
  several: () =>
    Promise.all([
      fit('a', terminateOnce, endless),
      fit('a', { onTrainBatchEnd: () => sleep(200) }, endless),
      fit('b', { onSaveCheckpoint: () => sleep(300) }, { ...endless, handleSignals: false }),
      once(process, 'SIGTERM').then(() => fit('c', {}, endless)),
    ]),
  nested: () => {
    // As a server would, it keeps the process from going idle.
    setInterval(() => {}, 1000);
    return fit('outer', { onTrainEpochEnd: () => fit('inner', terminateOnce, endless) }, endless);
  },
  waiting: () => {
    const first = fit('first', terminateOnce, endless);
    return fit('second', { onTrainStart: () => first });
  },
  late: () => fit('run', { [hook]: terminate }),
  predicting: () =>
    quietTrainer({ callbacks: new LambdaCallback({ teardown: terminate }) }).predict(new Toy(), {
      dataloaders: toyLoader(),
    }),
  async handledByHost() {
    const controller = new AbortController();
    process.once('SIGTERM', () => controller.abort());
    const options = { ...endless, handleSignals: false };
    await fit('run', terminateOnce, options, controller.signal).catch(({ code }) => console.log(code));
  },
  async closedOutput() {
    await once(process.stdin.resume(), 'end');
    const trainer = new Trainer({ maxEpochs: 3, defaultRootDir: folder, profiler: 'simple' });
    await trainer.fit(new Toy(), toyData());
    await trainer.test({ dataloaders: toyLoader() });
    await new Fabric().launch(async (fabric) => {
      for (let line = 0; line < 3; line++) await sleep(1).then(() => fabric.print(line));
    });
    await sleep(20);
    process.exit(trainer.globalStep + process.stdout.listenerCount('error'));
  },
};

await SCENARIOS[scenario]();
console.log('went on');
