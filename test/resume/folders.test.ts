import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { expect } from 'chai';
import { FileCheckpointIO, ModelCheckpoint } from 'fulgur';
import { interruptedPath } from '../../packages/core/src/checkpoint/find-checkpoint.js';
import { contextOf } from '../../packages/core/src/trainer/attachment.js';
import { useTemporaryFolder } from '../support/temporary-folder.js';
import { quietTrainer, rejection, Toy, toyLoader, weightsOf } from '../support/toy.js';
import { atCall } from './rig.js';
import { warningsOf } from './warnings.js';

describe('a folder of checkpoints', () => {
  const at = useTemporaryFolder();

  async function run(saverOptions = {}, { ckptPath = undefined, size = 16, ...options } = {}) {
    const [model, saver] = [new Toy(), new ModelCheckpoint({ dirpath: at(), ...saverOptions })];
    const trainer = quietTrainer({ enableCheckpointing: true, callbacks: [saver], ...options });
    await trainer.fit(model, { trainDataloaders: toyLoader(size), ckptPath });
    return { model, saver, trainer };
  }

  for (const checkpointIO of ['file', 'async']) {
    it(`gives runs that save at once a name each, with checkpointIO: '${checkpointIO}'`, async () => {
      const runs = await Promise.all(
        [14, 15, 16].map((size) => run({ saveLast: true }, { size, checkpointIO, maxEpochs: 2 })),
      );
      for (const { model, saver } of runs) {
        for (const path of [saver.bestModelPath, saver.lastModelPath]) {
          const { stateDict } = await new FileCheckpointIO().loadCheckpoint(path);
          expect([...stateDict.weight.dataSync(), ...stateDict.bias.dataSync()], path).to.eql(weightsOf(model));
        }
      }
      expect(readdirSync(at())).to.have.lengthOf(6);
    });
  }

  it('gives interrupted runs a name each, which their resumes keep', async () => {
    async function interrupt(ckptPath?) {
      let path;
      const save = (trainer) => trainer.saveCheckpoint((path = interruptedPath(contextOf(trainer.lightningModule))));
      const callbacks = [new ModelCheckpoint({ dirpath: at(), saveTopK: 0 }), atCall('onTrainBatchEnd', 1, save)];
      await run({}, { callbacks, ckptPath });
      return path;
    }
    expect(await Promise.all([interrupt(), interrupt()])).to.have.members([
      at('interrupted.ckpt'),
      at('interrupted-v1.ckpt'),
    ]);
    expect(await interrupt(at('interrupted-v1.ckpt'))).to.equal(at('interrupted-v1.ckpt'));
    expect(readdirSync(at())).to.have.lengthOf(2);
  });

  it('frees the name that a killed run had claimed, but not that of a live one', async () => {
    const { pid: dead } = spawnSync(process.execPath, ['-v']);
    writeFileSync(at('.m.ckpt.fulgur-claim'), `${hostname()}\n${process.ppid}`);
    writeFileSync(at('.m-v1.ckpt.fulgur-claim'), `${hostname()}\n${dead}`);
    await run({ filename: 'm' });
    expect(readdirSync(at())).to.have.members(['.m.ckpt.fulgur-claim', 'm-v1.ckpt']);
  });

  it("has 'last' pass over a copy that was cut short, with a warning", async () => {
    const path = (await run()).saver.bestModelPath;
    writeFileSync(at('copy.ckpt'), readFileSync(path).subarray(0, -4));
    writeFileSync(at('empty.ckpt'), '');
    writeFileSync(at('._copy.ckpt'), 'Mac OS X');
    const warnings = await warningsOf('CHECKPOINT_SKIPPED', async () =>
      expect((await run({}, { ckptPath: 'last' })).trainer.ckptPath).to.equal(path),
    );
    expect(warnings).to.have.lengthOf(2);
  });

  it("has 'last' fail, rather than start afresh, if every file is damaged", async () => {
    const path = (await run()).saver.bestModelPath;
    writeFileSync(path, readFileSync(path).subarray(0, -4));
    expect((await rejection(run({}, { ckptPath: 'last' }))).code).to.equal('CHECKPOINT_CORRUPT');
  });

  it("has 'last' ignore a file that is named like a version", async () => {
    mkdirSync(at('lightning_logs'));
    writeFileSync(at('lightning_logs/version_0'), '');
    const versioned = (ckptPath?) =>
      run({ dirpath: undefined, filename: '{epoch}/m' }, { defaultRootDir: at(), logger: true, ckptPath });
    const { saver } = await versioned();
    expect((await versioned('last')).trainer.ckptPath).to.equal(saver.bestModelPath);
  });
});
