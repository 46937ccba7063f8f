import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'csv-parse/sync';
import { expect } from 'chai';
import fc from 'fast-check';
import { CSVLogger, TensorBoardLogger } from 'fulgur';
import { runScript } from '../../../test/support/cli.js';
import { useTemporaryFolder } from '../../../test/support/temporary-folder.js';
import { readEvents, readRecords, summaryOf } from './read-events.js';

// Each reader gives 'name@step=value' for every value but the epoch.
const fromCsv = (path) =>
  parse(readFileSync(path), { columns: true }).flatMap(({ step, epoch: _epoch, ...row }) =>
    Object.entries(row).flatMap(([name, value]) => (value ? `${name}@${step}=${value}` : [])),
  );
const fromEvents = (events) =>
  events.flatMap(({ tag, step, scalar }) => (tag === 'epoch' ? [] : `${tag}@${step}=${scalar}`));

const KINDS = [
  {
    Logger: CSVLogger,
    read: (folder) => fromCsv(join(folder, 'metrics.csv')),
    readSuperseded: (folder) => fromCsv(join(folder, 'metrics.superseded.csv')),
  },
  {
    Logger: TensorBoardLogger,
    read: (folder) => fromEvents(readEvents(folder)),
    readSuperseded: (folder) => fromEvents(readRecords(join(folder, 'events.superseded')).map(summaryOf)),
  },
];

function train(logger, from, to, loss) {
  for (let step = from; step < to; step++) logger.logMetrics({ loss, epoch: 0 }, step);
}

for (const { Logger, read, readSuperseded } of KINDS) {
  describe(`${Logger.name}'s folders`, () => {
    const at = useTemporaryFolder();
    const resumed = (state, step, options?) => {
      const logger = new Logger(at(), options);
      logger.loadStateDict(state, step);
      return logger;
    };

    it('claims the next version when it is first needed', () => {
      const [first, second, idle] = [new Logger(at()), new Logger({ saveDir: at() }), new Logger(at())];
      idle.finalize('success');
      expect(readdirSync(at())).to.deep.equal([]);
      expect([second.version, first.version]).to.deep.equal([0, 1]);
      for (const name of ['version_9', 'version_x', 'version_20_old']) mkdirSync(at('lightning_logs', name));
      expect(idle.logDir).to.equal(at('lightning_logs', 'version_10'));
      expect(new Logger(at(), { name: '', version: 'baseline' }).logDir).to.equal(at('baseline'));
    });

    it('checks its arguments', () => {
      expect(() => new Logger({ save_dir: at() })).to.throw(/Did you mean 'saveDir'/);
      expect(() => new Logger(at(), { version: -1 })).to.throw(/version must be/);
      expect(() => new Logger(at()).logMetrics({ loss: '1' }, 0)).to.throw(/'loss' must be a number/);
      expect(() => new Logger(at()).logMetrics({ loss: 1 })).to.throw(/step must be an integer/);
    });

    it('touches nothing when it is not enabled', () => {
      const logger = Object.assign(new Logger(at()), { enabled: false });
      logger.logHyperparams({ lr: 1 });
      logger.logMetrics({ loss: 1 }, 0);
      logger.loadStateDict(logger.stateDict());
      logger.finalize('success');
      expect(logger.logDir).to.equal(at('lightning_logs', 'version_0'));
      expect(readdirSync(at())).to.deep.equal([]);
    });

    it('keeps what it could not write for the next try', () => {
      writeFileSync(at('logs'), '');
      const logger = new Logger(at('logs'), { prefix: 'a' });
      logger.logMetrics({ loss: 1 }, 0);
      expect(() => logger.save())
        .to.throw(/cannot write in .*ENOTDIR/)
        .with.property('code', 'LOG_WRITE_FAILED');
      rmSync(at('logs'));
      logger.save();
      expect(read(logger.logDir)).to.deep.equal(['a-loss@0=1']);
    });

    for (const version of [undefined, 'fixed']) {
      it(`continues an unfinished run, and sets aside only what it logs again (version: ${version})`, () => {
        const first = new Logger(at(), { version });
        train(first, 0, 2, 1);
        const state = first.stateDict();
        first.logMetrics({ once: 1, epoch: 0 }, 1);
        first.logMetrics({ loss: 1, dropped: 1, epoch: 0 }, 2);
        train(first, 3, 5, 1);
        first.save();
        const second = resumed(state, 2, { version });
        train(second, 2, 4, 2);
        second.finalize('success');
        expect(second.logDir).to.equal(first.logDir);
        expect(read(second.logDir)).to.deep.equal([
          'loss@0=1',
          'loss@1=1',
          'once@1=1',
          'dropped@2=1',
          'loss@2=2',
          'loss@3=2',
        ]);
        expect(readSuperseded(second.logDir)).to.deep.equal(['loss@2=1', 'loss@3=1', 'loss@4=1']);
      });
    }

    it('extends a finished run from its end, but branches from an older checkpoint', () => {
      const first = new Logger(at());
      train(first, 0, 1, 1);
      const older = first.stateDict();
      train(first, 1, 3, 1);
      const last = first.stateDict();
      first.logMetrics({ test: 1 }, 3);
      first.finalize('success');
      const { logDir } = first;
      const history = read(logDir);

      for (const branch of [new Logger(at()), first]) {
        branch.loadStateDict(older, 1);
        train(branch, 1, 2, 2);
        branch.finalize('success');
        expect(read(branch.logDir)).to.deep.equal(['loss@1=2']);
      }
      const extension = resumed(last, 3);
      train(extension, 3, 4, 3);
      extension.finalize('success');
      expect(read(logDir)).to.deep.equal([...history, 'loss@3=3']);
    });

    it('continues a folder that was given another number', () => {
      const first = new Logger(at());
      const state = first.stateDict();
      renameSync(first.logDir, at('lightning_logs', 'version_7'));
      expect(resumed(state, 0).version).to.equal(7);
    });

    for (const taken of [false, true]) {
      it(`logs on when its folder is removed${taken ? ', elsewhere if another run has taken the name' : ''}`, () => {
        const logger = new Logger(at());
        logger.logHyperparams({});
        train(logger, 0, 1, 1);
        logger.save();
        rmSync(at('lightning_logs'), { recursive: true });
        if (taken) expect(new Logger(at()).version).to.equal(0);
        train(logger, 1, 2, 1);
        logger.finalize('success');
        expect([logger.version, read(logger.logDir)]).to.deep.equal([taken ? 1 : 0, ['loss@1=1']]);
        expect(resumed(logger.stateDict(), 2).logDir).to.equal(logger.logDir);
      });
    }

    it('does not continue an unrelated run that has the same number', () => {
      const state = new Logger(at('elsewhere')).stateDict();
      expect(new Logger(at()).version).to.equal(state.version);
      expect(resumed(state, 0).version).to.equal(1);
    });

    it('ends with the log of an uninterrupted run, wherever it is saved and killed', () => {
      const rows = [0, 1, 2, 3, 4, 5].flatMap((step) => [
        [{ loss: step }, step],
        ...(step % 2 ? [[{ val: step }, step]] : []),
      ]);
      const expected = rows.map(([metrics, step]) => `${Object.keys(metrics)}@${step}=${step}`);
      const attempts = fc.array(fc.record({ beforeSaving: fc.nat(3), afterSaving: fc.nat(4) }), { maxLength: 3 });
      let runs = 0;
      const property = fc.property(attempts, (kills) => {
        const options = { name: `run${runs++}` };
        let [state, position] = [{}, 0];
        for (const { beforeSaving, afterSaving } of [...kills, { beforeSaving: rows.length, afterSaving: 0 }]) {
          const logger = resumed(state, undefined, options);
          for (const row of rows.slice(position, (position += beforeSaving))) logger.logMetrics(...row);
          state = logger.stateDict();
          for (const row of rows.slice(position, position + afterSaving)) logger.logMetrics(...row);
          logger.save();
        }
        expect(read(at(options.name, 'version_0'))).to.have.members(expected);
        expect(existsSync(at(options.name, 'version_1'))).to.equal(false);
      });
      fc.assert(property, { seed: 1, numRuns: 25 });
    });
  });
}

describe('a metrics.csv that someone else has written', () => {
  const at = useTemporaryFolder();

  function logAround(text) {
    const logger = new CSVLogger(at(), { name: '', version: '' });
    train(logger, 0, 1, 1);
    logger.save();
    writeFileSync(at('metrics.csv'), text);
    train(logger, 1, 2, 2);
    logger.save();
    return fromCsv(at('metrics.csv'));
  }

  it('keeps each value in its column', () => {
    expect(logAround('step,loss\r\n0,1\r\n')).to.deep.equal(['loss@0=1', 'loss@1=2']);
  });

  it('moves aside if it is no table', () => {
    expect(logAround('"loss')).to.deep.equal(['loss@1=2']);
    const aside = readdirSync(at()).find((name) => name.includes('unreadable'));
    expect(readFileSync(at(aside), 'utf8')).to.equal('"loss');
  });
});

describe('buffered logs', () => {
  const at = useTemporaryFolder();

  it('are written when the process dies of an error', async () => {
    const { stderr } = await runScript(fileURLToPath(new URL('crash.ts', import.meta.url)), [at()]);
    expect(stderr).to.include('The script failed');
    for (const { read } of KINDS) expect(read(at('lightning_logs', 'version_0'))).to.deep.equal(['loss@1=2']);
  });
});
