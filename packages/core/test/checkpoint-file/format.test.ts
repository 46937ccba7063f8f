import { deepStrictEqual } from 'node:assert';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { ArrayOutline, decodeValue, encodeValue, readCheckpointOutline } from '@fulgur/core';
import { hold, letGo } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';
import { FileCheckpointIO, loadSafetensors, tf } from 'fulgur';
import { onEachBackend } from '../../../../test/support/backends.js';
import { useTemporaryFolder } from '../../../../test/support/temporary-folder.js';
import { arrange } from '../../src/checkpoint/file/layout.js';
import { HEADER_LIMITS } from '../../src/checkpoint/file/limits.js';
import { encodeManifest } from '../../src/checkpoint/file/manifest.js';
import { migrate } from '../../src/checkpoint/file/migrations.js';
import { readCheckpoint } from '../../src/checkpoint/file/read-checkpoint.js';
import { comparable, everything, expectFailure, failureOf, fixture, leakFree } from './support.js';

const io = new FileCheckpointIO();
const expectSame = (actual, expected) => deepStrictEqual(comparable(actual), comparable(expected));

describe('the checkpoint file', () => {
  const at = useTemporaryFolder();
  const saved = async (checkpoint, name = 'a.ckpt') => (await io.saveCheckpoint(checkpoint, at(name)), at(name));
  const loadBytes = (bytes) => (writeFileSync(at('b.ckpt'), bytes), io.loadCheckpoint(at('b.ckpt')));

  onEachBackend(() => {
    it(
      'gives back one of everything',
      leakFree(async () => {
        const path = await saved(everything(), 'new/folders/a.ckpt');
        expectSame(await io.loadCheckpoint(path), everything());
        expectSame(await readCheckpoint(path, 0), everything());
      }),
    );
  });

  it(
    'gives back a tensor that is a key',
    leakFree(async () => {
      const checkpoint = { map: new Map([[tf.scalar(1), 2]]) };
      expectSame(await io.loadCheckpoint(await saved(checkpoint)), checkpoint);
    }),
  );

  it(
    'still reads version 1',
    leakFree(async () => {
      expectSame(await io.loadCheckpoint(fixture('version-1.ckpt')), everything());
    }),
  );

  it('gives back any nesting, under any keys', () => {
    const key = fc.oneof(fc.string({ maxLength: 2 }), fc.constantFrom('__proto__', '$', '$$', 'a', 'a.a', 'a#2', '0'));
    const values = [fc.double(), fc.string({ unit: 'binary' }), fc.constant(undefined), fc.int8Array(), fc.bigInt()];
    const anything = fc.anything({ key, values, withMap: true, withSet: true, withDate: true, withTypedArray: true });
    fc.assert(
      fc.property(anything, (value) => expectSame(decodeValue(encodeValue(value)), value)),
      { seed: 1, numRuns: 300 },
    );
  });

  it(
    'names tensors by their paths, and keeps the names unique',
    leakFree(async () => {
      const checkpoint = {
        'a.b': tf.scalar(1),
        a: { b: tf.scalar(2) },
        'a.b#2': tf.scalar(3),
        __metadata__: tf.scalar(4),
        ['__proto__']: tf.scalar(5),
        '\ud800': tf.scalar(6),
        '\ud801': tf.scalar(7),
        stateDict: { 'net.0.kernel': tf.scalar(8) },
      };
      const path = await saved(checkpoint);
      expectSame(await io.loadCheckpoint(path), checkpoint);
      expect(Object.keys(await loadSafetensors(path))).to.deep.equal([
        'a.b',
        'a.b#2',
        'a.b#2#2',
        '__metadata__#2',
        '__proto__',
        '\ufffd',
        '\ufffd#2',
        'stateDict.net.0.kernel',
      ]);
    }),
  );

  it(
    'holds the values that variables had when it was called',
    leakFree(async () => {
      const variable = tf.variable(tf.scalar(1));
      const saving = saved({ variable });
      variable.assign(tf.scalar(2));
      expectSame(await io.loadCheckpoint(await saving), { variable: tf.scalar(1) });
      variable.dispose();
    }),
  );

  it('names the path of what it cannot hold, and writes nothing', async () => {
    const cycle = { list: [] as unknown[] };
    cycle.list.push(cycle);
    const cases = [
      [() => 1, /'state\.0': it is a function/],
      [new (class Tokenizer {})(), /'state\.0': it is an instance of Tokenizer/],
      [new (class Counts extends Map {})(), /instance of Counts/],
      [new DataView(new ArrayBuffer(1)), /instance of DataView/],
      [{ [Symbol('s')]: 1 }, /symbol as a key/],
      [cycle, /'state\.0\.list\.0': it refers back/],
    ];
    for (const [value, message] of cases) {
      await expectFailure(saved({ state: [value] }), 'CHECKPOINT_UNSUPPORTED_VALUE', message);
    }
    const freed = tf.scalar(1);
    freed.dispose();
    await expectFailure(saved({ freed }), 'TENSOR_FREED', /'freed'/);
    expect(readdirSync(at())).to.deep.equal([]);
  });

  it('refuses every truncation and every changed byte, and makes no tensor', async () => {
    const bytes = readFileSync(await saved({ step: 3, weight: new Int8Array([1]), bias: new Float32Array(2) }));
    for (let index = 0; index < bytes.length; index++) {
      expect(() => decodeValue(bytes.subarray(0, index))).to.throw(/truncated/);
      const altered = bytes.with(index, bytes[index] ^ (1 << (index % 8)));
      expect(() => decodeValue(altered), `byte ${index}`).to.throw(/^Cannot load/);
    }
    const whole = readFileSync(fixture('version-1.ckpt'));
    const before = tf.memory().numTensors;
    await expectFailure(loadBytes(whole.subarray(0, -1)), 'CHECKPOINT_CORRUPT', /b\.ckpt': it is truncated/);
    await expectFailure(loadBytes(Buffer.alloc(0)), 'CHECKPOINT_CORRUPT', /truncated, with 0 bytes/);
    await expectFailure(loadBytes(Buffer.concat([whole, whole])), 'CHECKPOINT_CORRUPT', /extra bytes/);
    await expectFailure(loadBytes(whole.with(-1, 0)), 'CHECKPOINT_CORRUPT', /data of 'bytes\.2' was altered/);
    await expectFailure(loadBytes(whole.with(whole.indexOf('0.1'), 0x31)), 'CHECKPOINT_CORRUPT', /header was altered/);
    expect(tf.memory().numTensors).to.equal(before);
  });

  it('refuses a structure that disagrees with its entries, though the checksums hold', async () => {
    const entries = arrange([{ name: 'x', dtype: 'F32', shape: [0], values: () => new Float32Array() }]);
    const x = { $: 'tensor', name: 'x', dtype: 'float32', shape: [0] };
    for (const structure of [
      {},
      { x: { ...x, shape: [9] } },
      { x: { ...x, dtype: 'constructor' } },
      { x, y: { $: 'eval' } },
    ]) {
      await expectFailure(
        loadBytes(encodeManifest(structure, entries)),
        'CHECKPOINT_CORRUPT',
        /structure is malformed/,
      );
    }
  });

  it('says what a foreign, newer or missing file is', async () => {
    await expectFailure(io.loadCheckpoint(fixture('torch.pt')), 'CHECKPOINT_FOREIGN', /zip archive/);
    await expectFailure(io.loadCheckpoint(fixture('torch.safetensors')), 'CHECKPOINT_FOREIGN', /loadSafetensors/);
    await expectFailure(io.loadCheckpoint(fixture('torch.json')), 'CHECKPOINT_FOREIGN', /not in the safetensors/);
    await expectFailure(io.loadCheckpoint(at('none')), 'CHECKPOINT_NOT_FOUND', /none/);
    await expectFailure(io.loadCheckpoint(at()), 'CHECKPOINT_READ_FAILED', /EISDIR/);
    const newer = readFileSync(fixture('version-1.ckpt'), 'latin1').replace('version":"1"', 'version":"9"');
    await expectFailure(loadBytes(Buffer.from(newer, 'latin1')), 'CHECKPOINT_TOO_NEW', /version is 9/);
  });

  it('neither reads nor writes a header over the limit', async () => {
    const opening = Buffer.alloc(9, '{');
    opening.writeBigUInt64LE(BigInt(HEADER_LIMITS.bytes + 1));
    await expectFailure(loadBytes(opening), 'CHECKPOINT_HEADER_TOO_LARGE', /limit of 100,000,000 bytes/);
    await expectFailure(
      saved({ text: '"'.repeat(HEADER_LIMITS.bytes / 4) }),
      'CHECKPOINT_HEADER_TOO_LARGE',
      /typed arrays/,
    );
  });

  it('measures a header before it parses it', async () => {
    const list = (count, item) => `[${Array(count).fill(item)}]`;
    for (const [json, limit] of [
      ['['.repeat(10_001), /10,000 levels of nesting/],
      [list(1_000_001, 1), /1,000,000 entries in one list or record/],
      [list(8, list(900_000, '{}')), /7,000,000 names, lists and records/],
    ]) {
      const bytes = Buffer.from(`12345678{"a":${json}}`);
      bytes.writeBigUInt64LE(BigInt(bytes.length - 8));
      await expectFailure(loadBytes(bytes), 'CHECKPOINT_HEADER_TOO_LARGE', limit);
    }
    const large = { text: `"\\\\${'['.repeat(10_001)}`, list: Array(1_000_001).fill(0) };
    expect((await io.loadCheckpoint(await saved(large))).list).to.have.length(1_000_001);
  });

  it('gives an outline without making tensors', async () => {
    const before = tf.memory().numTensors;
    const { formatVersion, checkpoint } = await readCheckpointOutline(fixture('version-1.ckpt'));
    expect(formatVersion).to.equal(1);
    expect(checkpoint.stateDict).to.deep.equal({
      'net.0.kernel': new ArrayOutline('stateDict.net.0.kernel', 'float32', [2, 3], 24),
    });
    expect(checkpoint.numbers[2]).to.equal(0.1);
    expect(tf.memory().numTensors).to.equal(before);
  });

  it('applies the migrations after a version, in order', () => {
    const migrations = [({ trail }) => ({ trail: `${trail}2` }), ({ trail }) => ({ trail: `${trail}3` })];
    const trails = [1, 2, 3].map((version) => migrate({ trail: version }, version, migrations).trail);
    expect(trails).to.deep.equal(['123', '23', 3]);
  });

  describe('with tensors left in the file', () => {
    const CHUNKS_AND_A_BIT = 5_000_000;

    it(
      'can use them after the file was replaced or removed',
      leakFree(async () => {
        const path = await saved({ big: tf.range(0, CHUNKS_AND_A_BIT, 1, 'int32') });
        const { big } = await io.loadCheckpoint(path);
        await saved({ big: tf.scalar(0) });
        await io.removeCheckpoint(path);
        await io.removeCheckpoint(path);
        expect(big.slice(CHUNKS_AND_A_BIT - 1).arraySync()).to.deep.equal([CHUNKS_AND_A_BIT - 1]);
      }),
    );

    it(
      'verifies them when loading, and again when they are used',
      leakFree(async () => {
        const path = await saved({ x: tf.ones([4]) });
        const { x } = await readCheckpoint(path, 0);
        writeFileSync(path, readFileSync(path).with(-1, 0));
        expect(() => x.add(1)).to.throw(/data of 'x' was altered/);
        expect((await failureOf(readCheckpoint(path, 0))).code).to.equal('CHECKPOINT_CORRUPT');
      }),
    );

    it('closes the file when the last of them is used or freed', async function () {
      if (!existsSync('/proc/self/fd')) this.skip();
      await leakFree(async () => {
        const path = await saved({ used: tf.ones([2]), unused: tf.ones([2]) });
        const countOpen = () => readdirSync('/proc/self/fd').length;
        const before = countOpen();
        const { used, unused } = await readCheckpoint(path, 0);
        const held = hold(unused);
        used.add(1);
        unused.dispose();
        expect(held.arraySync()).to.deep.equal([1, 1]);
        const whileHeld = countOpen();
        expect(whileHeld).to.equal(before + 1);
        letGo(held);
        for (let tries = 0; tries < 500 && countOpen() > before; tries++) await setTimeout(10);
        expect(countOpen()).to.be.at.most(before);
      })();
    });
  });
});
