import { appendFileSync, readdirSync, statSync, truncateSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { expect } from 'chai';
import { decode } from 'fast-png';
import { TensorBoardLogger, tf } from 'fulgur';
import { describeOnBackends } from '../../../test/support/each-backend.js';
import { useTemporaryFolder } from '../../../test/support/temporary-folder.js';
import { warningsOf } from '../../core/test/support.js';
import { fieldAt, fieldsOf, readEvents } from './read-events.js';

const doubles = (bytes = Buffer.alloc(0)) => [...new Float64Array(new Uint8Array(bytes).buffer)];

describeOnBackends('TensorBoardLogger', (backend) => {
  const at = useTemporaryFolder();
  const open = (options?) => new TensorBoardLogger(at(), { name: '', version: '', ...options });
  /** Frees the tensors before saving, as the end of a step does. */
  const logged = (log) => {
    const logger = open();
    tf.tidy(() => void log(logger));
    logger.finalize('success');
    return readEvents(at());
  };

  it('writes scalars', () => {
    const events = logged((logger) => logger.logMetrics({ zero: 0, 'é/nan': NaN, low: -Infinity }, 2 ** 40));
    expect(events.map(({ tag, scalar }) => `${tag}=${scalar}`)).to.deep.equal(['zero=0', 'é/nan=NaN', 'low=-Infinity']);
    expect(events[0].step).to.equal(2 ** 40);
  });

  it('warns of a whole number that float32 rounds', async () => {
    const run = () => logged((logger) => logger.logMetrics({ exact: 2 ** 30, [`tokens/${backend}`]: 2 ** 24 + 1 }, 0));
    expect((await warningsOf(run)).join('\n')).to.match(/^INTEGER_ROUNDED .*'tokens[^\n]*$/);
  });

  it('writes histograms, of constant and non-finite values too', () => {
    const events = logged((logger) => {
      logger.logHistogram('spread', tf.tensor([0, 1, 1, 4]), 0, { bins: 2 });
      logger.logHistogram('constant', tf.fill([3], 7), 0);
      logger.logHistogram('diverged', [NaN, Infinity, 2], 0);
      logger.logHistogram('empty', new Float32Array(), 0);
    });
    const histograms = events.map(({ value }) =>
      [1, 2, 3, 4, 5, 6, 7].flatMap((field) => doubles(fieldAt(value, 5, field))),
    );
    // min, max, count, sum, sum of squares, each bucket's limit, each bucket's count
    expect(histograms).to.deep.equal([
      [0, 4, 4, 6, 18, 2, 4, 3, 1],
      [7, 7, 3, 21, 147, 7, 3],
      [2, 2, 1, 2, 4, 2, 1],
      [],
    ]);
  });

  it('writes images in any layout', () => {
    const events = logged((logger) => {
      const colour = tf.range(0, 6, 1, 'int32').reshape([1, 2, 3]);
      logger.logImage(
        'grey',
        tf.tensor([
          [0, 0.2, 1],
          [2, -1, NaN],
        ]),
        0,
      );
      logger.logImage('colour', colour, 0);
      logger.logImage('planes', colour.transpose([2, 0, 1]), 0, { dataformats: 'CHW' });
      logger.logImage('batch', tf.range(1, 19, 1, 'int32').reshape([9, 2, 1, 1]), 0);
      expect(() => logger.logImage('wrong', tf.zeros([3, 8, 8]), 0)).to.throw(/\[3, 8, 8\].*dataformats/);
    });
    const [grey, colour, planes, batch] = events.map(({ value }) => decode(fieldAt(value, 4, 4)));
    expect([grey.height, grey.width, ...grey.data]).to.deep.equal([2, 3, 0, 51, 255, 255, 0, 0]);
    expect([colour.channels, ...colour.data]).to.deep.equal([3, 0, 1, 2, 3, 4, 5]);
    expect(planes).to.deep.equal(colour);
    expect([batch.height, batch.width]).to.deep.equal([4, 8]);
    expect([0, 1, 8, 16, 17, 24].map((index) => batch.data[index])).to.deep.equal([1, 3, 2, 17, 0, 18]);
  });

  it('writes text', () => {
    const [{ value }] = logged((logger) => logger.logText('sample', '**雷**', 0));
    expect([fieldAt(value, 9, 1, 1), fieldAt(value, 8, 8)].map(String)).to.deep.equal(['text', '**雷**']);
  });

  it('writes hyperparameters for the HParams tab', () => {
    const [start, placeholder, end] = logged((logger) =>
      logger.logHyperparams({ lr: 0, net: { bias: false, sizes: [1, 2] } }),
    );
    expect([start.tag, end.tag]).to.deep.equal(['_hparams_/session_start_info', '_hparams_/session_end_info']);
    expect(placeholder).to.include({ tag: 'hp_metric', scalar: -1 });
    expect(String(fieldAt(start.value, 9, 1, 1))).to.equal('hparams');
    const entries = fieldsOf(fieldAt(start.value, 9, 1, 2, 3))[1];
    expect(entries.map((entry) => String(fieldAt(entry, 1)))).to.deep.equal(['lr', 'net/bias', 'net/sizes']);
    const [lr, bias, sizes] = entries;
    expect([fieldAt(lr, 2, 2).readDoubleLE(), fieldAt(bias, 2, 4), String(fieldAt(sizes, 2, 3))]).to.deep.equal([
      0,
      0,
      '[1,2]',
    ]);
  });

  it('does not let the placeholder replace a real hp_metric', () => {
    logged((logger) => logger.logHyperparams({ lr: 1 }, { hp_metric: 0.5 }, 3));
    const events = logged((logger) => logger.logHyperparams({ lr: 1 }));
    expect(events.map(({ scalar }) => scalar)).to.deep.equal([0.5, undefined, undefined]);
  });

  it('continues after a record that a kill cut short', () => {
    logged((logger) => logger.logText('sample', 'old', 5));
    const [name] = readdirSync(at()).filter((file) => file.includes('tfevents'));
    appendFileSync(at(name), Buffer.from([9, 0, 0]));
    const logger = open();
    logger.logText('sample', 'new', 5);
    logger.save();
    truncateSync(at(name), statSync(at(name)).size - 3);
    expect(readEvents(at()).map(({ value }) => String(fieldAt(value, 8, 8)))).to.deep.equal(['new']);
  });

  it('writes by itself after flushSecs', async () => {
    open({ flushSecs: 0, subDir: 'train' }).logMetrics({ loss: 1 }, 0);
    await setTimeout(5);
    expect(readEvents(at('train'))).to.have.length(1);
  });

  it('writes nothing when it is not enabled', () => {
    const events = logged((logger) => {
      logger.enabled = false;
      logger.logHistogram('a', [1], 0);
      logger.logImage('b', tf.zeros([1, 1]), 0);
      logger.logText('c', 'text', 0);
    });
    expect(events).to.deep.equal([]);
  });
});
