import { expect } from 'chai';
import {
  ConcatDataset,
  DataLoader,
  defaultCollate,
  randomSplit,
  seedEverything,
  Subset,
  TensorDataset,
  tf,
} from 'fulgur';
import { failureOf, forbidLeaks, indexDataset, liveTensors, pause, plain, readLoader, upTo } from './support.js';

describe('datasets and DataLoader', () => {
  let x, y;
  before(() => {
    x = tf.tensor(upTo(10).map((i) => [i, -i]));
    y = tf.tensor(upTo(10), [10], 'int32');
  });
  after(() => tf.dispose([x, y]));
  forbidLeaks();

  it('batches the rows of tensors', async () => {
    const loader = new DataLoader(new TensorDataset(x, y), { batchSize: 4 });
    const batches = await readLoader(loader);
    expect(batches.map(([, labels]) => labels)).to.eql([
      [0, 1, 2, 3],
      [4, 5, 6, 7],
      [8, 9],
    ]);
    expect(batches[2][0]).to.eql([
      [8, -8],
      [9, -9],
    ]);
    expect(loader.length).to.equal(3);
    const dropping = new DataLoader(loader.dataset, { batchSize: 4, dropLast: true });
    expect(await readLoader(dropping)).to.eql(batches.slice(0, 2));
    expect(dropping.length).to.equal(2);
  });

  it('gathers nested subsets with one kernel per tensor, to the same values as sample by sample', async () => {
    const subset = new Subset(new Subset(new TensorDataset(x, y), [9, 7, 5, 3]), [3, 0, 1]);
    let gathered;
    const { kernels } = await tf.profile(
      async () => void (gathered = await readLoader(new DataLoader(subset, { batchSize: 3 }))),
    );
    expect(kernels.map(({ name }) => name)).to.eql(['GatherV2', 'GatherV2']);
    expect(gathered[0][1]).to.eql([3, 9, 7]);
    expect(await readLoader(new DataLoader(subset, { batchSize: 3, collateFn: (s) => defaultCollate(s) }))).to.eql(
      gathered,
    );
  });

  it('batches bool tensors, in the order of an array given as the sampler', async () => {
    const mask = tf.tensor([true, false, true]);
    const batches = await readLoader(new DataLoader(new TensorDataset(mask), { batchSize: 2, sampler: [2, 1] }));
    mask.dispose();
    expect(batches).to.eql([[[1, 0]]]);
  });

  it("uses a TensorDataset subclass's own get", async () => {
    class Doubled extends TensorDataset {
      get(index) {
        return super.get(index).map((tensor) => tensor.mul(2));
      }
    }
    expect(await readLoader(new DataLoader(new Subset(new Doubled(y), [1, 2]), { batchSize: 2 }))).to.eql([[[2, 4]]]);
  });

  it('says why when the tensors of a TensorDataset were freed', async () => {
    let dataset;
    tf.tidy(() => void (dataset = new TensorDataset(tf.ones([2]))));
    expect((await failureOf(() => readLoader(new DataLoader(dataset)))).code).to.equal('TENSOR_FREED');
  });

  it('concatenates datasets, empty ones included', async () => {
    const joined = new ConcatDataset([0, 2, 0, 0, 3, 0].map(indexDataset));
    expect(await readLoader(new DataLoader(joined, { batchSize: 9 }))).to.eql([[0, 1, 0, 1, 2]]);
    expect(() => joined.get(5)).to.throw('5 is not an index');
  });

  it('splits by counts or fractions into disjoint parts', () => {
    const parts = randomSplit(indexDataset(11), [0.3, 0.3, 0.4], { seed: 1 });
    expect(parts.map(({ length }) => length)).to.eql([4, 3, 4]);
    expect(parts.flatMap(({ indices }) => indices))
      .to.have.members(upTo(11))
      .and.not.eql(upTo(11));
    expect(randomSplit(indexDataset(11), [4, 3, 4], { seed: 1 })[1].indices).to.eql(parts[1].indices);
    expect(() => randomSplit(indexDataset(11), [5, 5])).to.throw('11 samples');
  });

  it('reshuffles on each pass, and repeats after seedEverything', async () => {
    const loader = new DataLoader(new TensorDataset(y), { batchSize: 10, shuffle: true });
    const twoPasses = async () => (seedEverything(3), [await readLoader(loader), await readLoader(loader)]);
    const passes = await twoPasses();
    expect(passes[0]).not.to.eql(passes[1]);
    expect(passes[1].flat(2)).to.have.members(upTo(10));
    expect(await twoPasses()).to.eql(passes);
  });

  it('gives the same random samples whatever the prefetching and timing', async () => {
    const read = (prefetchFactor, delay) => {
      seedEverything(5);
      const get = async (index) => {
        const early = Math.random();
        await pause(delay(index));
        return [early, tf.randomUniform([2])];
      };
      return readLoader(new DataLoader({ length: 7, get }, { batchSize: 2, shuffle: true, prefetchFactor }));
    };
    const batches = await read(0, () => 0);
    expect(new Set(batches.flat(3)).size).to.equal(21);
    expect(await read(3, (index) => 7 - index)).to.eql(batches);
  });

  it('loads prefetchFactor batches ahead for an async dataset, and none for a sync one', async () => {
    const requestedAtFirstBatch = async (wrap) => {
      let requested = 0;
      const loader = new DataLoader({ length: 20, get: () => wrap(requested++) }, { batchSize: 2, prefetchFactor: 3 });
      for await (const batch of loader) if (batch.size === 2) return requested;
    };
    expect(await requestedAtFirstBatch((value) => Promise.resolve(value))).to.equal(8);
    expect(await requestedAtFirstBatch((value) => value)).to.equal(2);
  });

  it('frees each batch when it advances, but not what was kept or is older', async () => {
    const loader = new DataLoader({ length: 3, get: (i) => [x, tf.scalar(i)] }, { collateFn: ([sample]) => sample });
    const made = [];
    for await (const [, scalar] of loader) made.push(made.length === 1 ? tf.keep(scalar) : scalar);
    expect([x, ...made].map(({ isDisposed }) => isDisposed)).to.eql([false, true, false, true]);
    made[1].dispose();
  });

  const slowDataset = (failing) => ({
    length: 12,
    async get(index) {
      const early = tf.scalar(index);
      if (failing.includes(index)) throw new Error('unreadable');
      await pause(index);
      return early.add(1);
    },
  });

  it('frees prefetched batches on break, and ignores their failures', async () => {
    const before = liveTensors();
    for await (const batch of new DataLoader(slowDataset([4]), { batchSize: 2 })) if (batch.size === 2) break;
    expect(liveTensors()).to.equal(before);
    await pause(15);
  });

  it('reports a failing get in its turn, with the index', async () => {
    const seen = [];
    const error = await failureOf(async () => {
      for await (const batch of new DataLoader(slowDataset([4, 7]), { batchSize: 2 })) seen.push(plain(batch));
    });
    expect(seen).to.eql([
      [1, 2],
      [3, 4],
    ]);
    expect(error).to.include({ code: 'SAMPLE_FAILED', message: "The dataset's get(4) failed: unreadable" });
    expect(error.cause.message).to.equal('unreadable');
    await pause(15);
  });

  it('takes a batchSampler of unknown length that reuses its array', async () => {
    const batchSampler = {
      *[Symbol.iterator]() {
        const indices = [];
        for (const index of [3, 1]) yield (indices.push(index), indices);
      },
    };
    const loader = new DataLoader(indexDataset(4), { batchSampler });
    expect(await readLoader(loader)).to.eql([[3], [3, 1]]);
    expect(() => loader.length).to.throw('no length');
  });

  it('takes an array of samples as a dataset', async () => {
    expect(await readLoader(new DataLoader([1, 2, 3], { batchSize: 2 }))).to.deep.equal([[1, 2], [3]]);
    const parts = randomSplit(['a', 'b', 'c'], [2, 1]);
    expect(parts.flatMap((part) => upTo(part.length).map((index) => part.get(index)))).to.have.members(['a', 'b', 'c']);
  });

  it('refuses bad input', async () => {
    const dataset = indexDataset(3);
    expect(() => new TensorDataset(x, [1])).to.throw('argument 2 must be a numeric or bool tensor');
    expect(() => tf.tidy(() => new TensorDataset(x, tf.ones([3])))).to.throw('[10, 2] and [3]');
    expect(() => new DataLoader(new Set([1, 2]))).to.throw('must be a Dataset');
    expect(() => new DataLoader(dataset, { batch_size: 2 })).to.throw("'batchSize'");
    expect(() => new DataLoader(dataset, { shuffle: true, sampler: [0] })).to.throw('place of shuffle');
    expect(() => new DataLoader(dataset, { batchSize: 2, batchSampler: [[0]] })).to.throw('place of batchSize');
    const messageWith = async (options) =>
      (await failureOf(() => readLoader(new DataLoader(dataset, options)))).message;
    expect(await messageWith({ sampler: [3] })).to.include('3 is not an index');
    expect(await messageWith({ batchSampler: [0, 1] })).to.include('arrays of one or more indices');
  });

  describe('defaultCollate', () => {
    it('keeps the structure and picks the types', () => {
      tf.tidy(() => {
        const sample = (i) => ({
          n: i,
          ids: Int32Array.of(i, 7),
          pair: [i > 0, `s${i}`],
          map: new Map([['k', Float64Array.of(0.5)]]),
        });
        const { n, ids, pair, map } = defaultCollate([sample(0), sample(1)]);
        const tensors = [n, ids, pair[0], map.get('k')];
        expect(tensors.map(({ dtype }) => dtype)).to.eql(['float32', 'int32', 'bool', 'float32']);
        expect(plain(tensors)).to.eql([
          [0, 1],
          [
            [0, 7],
            [1, 7],
          ],
          [0, 1],
          [[0.5], [0.5]],
        ]);
        expect(pair[1]).to.eql(['s0', 's1']);
      });
    });

    it('makes int32 of 64-bit integers that fit, and refuses the others', () => {
      tf.tidy(() => {
        const id = 2n ** 24n + 1n;
        const batch = defaultCollate([[id, BigInt64Array.of(-id, -(2n ** 31n)), BigUint64Array.of(id)]]);
        expect(batch.map(({ dtype }) => dtype)).to.eql(['int32', 'int32', 'int32']);
        expect(plain(batch)).to.eql([[16777217], [[-16777217, -(2 ** 31)]], [[16777217]]]);
      });
      for (const id of [2n ** 31n, BigInt64Array.of(0n, 2n ** 32n + 1n), BigUint64Array.of(2n ** 64n - 1n)]) {
        expect(() => defaultCollate([{ id }])).to.throw(/^sample.id holds \d+, which int32 cannot/);
      }
    });

    it('warns once for each field whose whole numbers float32 rounds', async () => {
      const fields = [];
      const listen = ({ code, message }) => code === 'INTEGER_ROUNDED' && fields.push(message.split(' ')[0]);
      process.on('warning', listen);
      const odd = 2 ** 24 + 1;
      const sample = { id: -odd, list: [odd, odd], wide: Float64Array.of(1, odd), even: odd + 1, real: odd + 0.5 };
      for (let count = 0; count < 2; count++) tf.dispose(defaultCollate([sample]));
      await new Promise(setImmediate);
      process.off('warning', listen);
      expect(fields).to.eql(['sample.id', 'sample.list[i]', 'sample.wide']);
    });

    it('names the field that cannot be batched', () => {
      const ragged = [1, 2].map((size) => ({ n: 1, ids: [new Int32Array(size)] }));
      expect(() => defaultCollate(ragged)).to.throw('sample.ids[0] is Int32Array(1) in the first and Int32Array(2)');
      expect(() => defaultCollate([{ a: 1 }, { b: 1 }])).to.throw('{ a }');
      expect(() => defaultCollate([{ a: undefined }])).to.throw('sample.a is undefined');
      expect(() => defaultCollate([Uint32Array.of(2 ** 31)])).to.throw('int32');
    });
  });
});
