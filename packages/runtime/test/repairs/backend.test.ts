import { accumulateGradients, enableGrad, tf } from '@fulgur/runtime';
import { expect } from 'chai';
import { withoutOwnOps } from '../ops/support.js';
import { onEachBackend } from '../../../../test/support/backends.js';
import { nativeBackend, TF_TYPE } from '../../src/backend/binding.js';
import { withSafeIds } from '../../src/backend/safe-ids.js';
import { range } from './draw.js';

/** What `fn` asks of TensorFlow. */
function observe(fn: () => void) {
  const backend = nativeBackend()!;
  const { binding } = backend;
  const seen = { ops: [], attributes: new Set(), reads: 0, largestUpload: 0 };
  const before = (method: string, look) => ({ value: (...args) => (look(...args), binding[method](...args)) });
  backend.binding = Object.create(binding, {
    executeOp: before('executeOp', (name, attrs) => {
      seen.ops.push(name);
      seen.attributes.add(name + JSON.stringify(attrs));
    }),
    tensorDataSync: before('tensorDataSync', () => seen.reads++),
    createTensor: before('createTensor', (_shape, _dtype, { length }) => {
      seen.largestUpload = Math.max(seen.largestUpload, length);
    }),
  });
  try {
    tf.tidy(() => void fn());
  } finally {
    backend.binding = binding;
  }
  return seen;
}

describe('the values of a tensor', () => {
  onEachBackend(() => {
    it('stay apart from the array that it was made from', () => {
      const [floats, flags, shape] = [Float32Array.of(1, 2), Buffer.from([1, 0]), [2]];
      const tensor = tf.tensor(floats, shape);
      const all = [tensor, tensor.clone(), tf.variable(tensor), tf.tensor(flags, [2], 'bool')];
      floats[0] = flags[1] = shape[0] = 9;
      expect(tf.tidy(() => all.map((each) => each.add(0).arraySync()))).to.deep.equal([
        [1, 2],
        [1, 2],
        [1, 2],
        [1, 0],
      ]);
      tf.dispose(all);
    });

    it('stay apart from the arrays that it hands out', async () => {
      const made = tf.tensor([1, 2]);
      const computed = tf.add([1, 2], 0);
      for (const tensor of [made, computed]) {
        tensor.dataSync()[0] = 9;
        (await tensor.data())[1] = 9;
        tensor.bufferSync().set(9, 0);
        expect(tensor.arraySync()).to.deep.equal([1, 2]);
        tensor.dispose();
      }
    });

    it('are not changed by tensorScatterUpdate', () =>
      tf.tidy(() => {
        const x = tf.tensor([1, 2]);
        expect(tf.tensorScatterUpdate(x, [[0]], [9]).arraySync()).to.deep.equal([9, 2]);
        expect(x.arraySync()).to.deep.equal([1, 2]);
      }));
  });
});

describe('tensor ids', () => {
  /** Numbers its tensors as the addon does: with an int32 counter, keeping the older tensor when two ids meet. */
  function countingAddon() {
    const addon = {
      counter: 0,
      tensors: new Map(),
      createTensor(_shape, _dtype, values) {
        const id = addon.counter++ | 0;
        if (!addon.tensors.has(id)) addon.tensors.set(id, values);
        return id;
      },
      deleteTensor: (id) => expect(addon.tensors.delete(id | 0)).to.equal(true),
      tensorDataSync: (id) => addon.tensors.get(id | 0),
      executeOp: (name, _attrs, _inputs, outputs) =>
        range(outputs).map(() => ({ id: addon.createTensor([], 1, name) })),
      runSavedModel: (_model, _ids, _inputs, outputs) => addon.executeOp('graph', [], [], outputs.split(',').length),
    };
    return addon;
  }

  it('stay positive past 2^31, so that the backend frees them', () => {
    const addon = Object.assign(countingAddon(), { counter: 2 ** 31 - 1 });
    const binding = withSafeIds(addon);
    const ids = binding.executeOp('op', [], [], 2).map(({ id }) => id);
    expect(ids).to.deep.equal([2 ** 31 - 1, 2 ** 31]);
    ids.forEach(binding.deleteTensor);
    expect(addon.tensors.size).to.equal(0);
  });

  it('step over living tensors when the counter comes round', () => {
    const addon = countingAddon();
    const binding = withSafeIds(addon);
    const old = range(12).map(() => binding.createTensor([], 1, 'old'));
    old.filter((id) => ![1, 4, 8].includes(id)).forEach(binding.deleteTensor);
    addon.counter = 2 ** 32 - 1;
    const fresh = [
      binding.createTensor([], 1, 'new'),
      ...binding.executeOp('op', [], [], 2).map(({ id }) => id),
      binding.createTensor([], 1, 'new'),
      ...binding.runSavedModel(0, [], '', 'a,b,c').map(({ id }) => id),
    ];
    expect(fresh.map(binding.tensorDataSync)).to.deep.equal(['new', 'op', 'op', 'new', 'graph', 'graph', 'graph']);
    expect([1, 4, 8].map(binding.tensorDataSync)).to.deep.equal(['old', 'old', 'old']);
    expect(addon.tensors.size).to.equal(3 + fresh.length);
  });
});

describe('the native backend', () => {
  before(function () {
    if (!nativeBackend()) this.skip();
  });

  it('uses the ids of freed tensors again, so that they never run out', () => {
    const { binding } = nativeBackend()!;
    const make = () => binding.createTensor([], TF_TYPE.int32, Int32Array.of(7));
    const id = make();
    binding.deleteTensor(id);
    expect(() => binding.tensorDataSync(id)).to.throw('no tensor');
    expect(make()).to.equal(id);
    binding.deleteTensor(id);
  });

  it('lets a large tensor hold an array of another class, as tfjs does', () => {
    const tensor = tf.buffer([5000], 'int32', new Uint8Array(5000).fill(3)).toTensor();
    expect(tensor.arraySync()[4999]).to.equal(3);
    tensor.dispose();
  });

  it('has every kernel that the JavaScript backend has', () => {
    const missing = tf.getKernelsForBackend('cpu').filter(({ kernelName }) => !tf.getKernel(kernelName, 'tensorflow'));
    expect(missing).to.deep.equal([]);
  });

  it('runs the borrowed kernels, and leaks nothing', () => {
    const count = () => [tf.memory().numTensors, tf.backend().numDataIds()];
    const before = count();
    tf.tidy(() => {
      const image = tf.range(1, 5).reshape([1, 2, 2, 1]);
      expect([...tf.image.transform(image, [[1, 0, 1, 0, 1, 0, 0, 0]]).dataSync()]).to.deep.equal([2, 0, 4, 0]);
      expect(tf.image.rotateWithOffset(image, 0).arraySync()).to.deep.equal(image.arraySync());
      expect(tf.searchSorted([[1, 3, 5]], [[4]]).arraySync()).to.deep.equal([[2]]);
      expect(tf.string.stringSplit(['a b'], ' ').values.arraySync()).to.deep.equal(['a', 'b']);
    });
    expect(count()).to.deep.equal(before);
  });

  it('passes numbers that vary as tensors, since each attribute value is cached for good', () => {
    const withEach = (count: number) =>
      observe(() => {
        const x = tf.ones([1, 2, 2, 1]);
        for (const value of range(count).map((index) => 1 / (index + 101.5))) {
          tf.grad((y) =>
            y
              .leakyRelu(value)
              .localResponseNormalization(1, 1, value)
              .batchNorm([0], [1], undefined, undefined, value)
              .sum(),
          )(x);
          tf.image.cropAndResize(x, [[0, 0, 2, 2]], [0], [2, 2], 'bilinear', value);
        }
      }).attributes.size;
    expect(withEach(10)).to.equal(withEach(1));
  });

  it('makes large constants itself, and reads no indices back', () => {
    const { reads, largestUpload } = observe(() => {
      const indices = tf.zeros([2000], 'int32').add(tf.scalar(1, 'int32'));
      tf.grad((x) => x.gather(indices).relu().mean(1).tile([50]).sum().add(x.step().sum()))(tf.ones([100, 20]));
    });
    expect(reads).to.equal(0);
    expect(largestUpload).to.be.below(10);
  });

  describe('runs a layer, forward and backward, in few ops and with no values through JavaScript', () => {
    // Stock tfjs takes 17,475 ops for this layer norm, and 4,800 for an LSTM of 50 steps.
    const CASES = {
      layerNormalization: [{}, [32, 128, 8], 40],
      activation: [{ activation: 'gelu' }, [32, 1024], 20],
      dropout: [{ rate: 0.1 }, [32, 1024], 20],
      lstm: [{ units: 2 }, [2, 50, 2], 3000],
    };
    for (const [name, [options, shape, mostOps]] of Object.entries(CASES)) {
      it(name, () => {
        const layer = tf.layers[name](options);
        const run = () => tf.grad((x) => layer.apply(x, { training: true }).mean())(tf.ones(shape));
        tf.tidy(() => void run());
        const { ops, reads, largestUpload } = observe(run);
        layer.dispose();
        expect(ops.length).to.be.within(1, mostOps);
        expect(reads).to.equal(0);
        expect(largestUpload).to.be.below(1024);
      });
    }
  });

  it('answers an index out of range with a code', function () {
    if (nativeBackend()!.isUsingGpuDevice) this.skip();
    expect(() => tf.gather([1, 2], [2]))
      .to.throw('indices[0] = 2')
      .that.includes({ code: 'INDEX_OUT_OF_RANGE' });
  });

  describe('runs no more ops than a backward pass needs', () => {
    const RELU = 'LessEqual SelectV2';
    const CASES = {
      'a dense layer': [
        (a, b, bias) => tf.fused.matMul({ a, b, bias, activation: 'relu' }),
        [[4, 3], [3, 2], [2]],
        `${RELU} MatMul MatMul BiasAddGrad`,
      ],
      'a convolution layer on constant images': [
        (filter, bias) => tf.fused.conv2d({ x: tf.ones([1, 4, 4, 1]), filter, bias, strides: 1, pad: 'same' }),
        [[3, 3, 1, 2], [2]],
        'Conv2DBackpropFilter BiasAddGrad',
      ],
      'a batch times one matrix': [
        tf.matMul,
        [
          [5, 4, 3],
          [3, 2],
        ],
        'Reshape MatMul MatMul Reshape',
      ],
      'a batched product with a transpose': [
        (a, b) => a.matMul(b, false, true),
        [
          [5, 4, 3],
          [5, 2, 3],
        ],
        'BatchMatMulV2 BatchMatMulV2',
      ],
      'a residual sum': [
        (a, b) => a.add(b).reshape([2, 3]).toFloat(),
        [
          [2, 3],
          [2, 3],
        ],
        '',
      ],
      'an embedding': [(table) => table.gather([1, 1, 0]), [[3, 2]], 'UnsortedSegmentSum'],
      'tanh and sigmoid': [(x) => x.tanh().sigmoid(), [[2]], 'SigmoidGrad TanhGrad'],
      tile: [(x) => x.tile([32, 64]), [[1, 3]], 'Reshape BiasAddGrad Reshape'],
    };
    for (const [name, [fn, shapes, expected]] of Object.entries(CASES)) {
      it(name, () => {
        const parameters = tf.tidy(() => shapes.map((shape) => tf.variable(tf.ones(shape))));
        enableGrad(() => {
          const loss = withoutOwnOps(() => fn(...parameters).sum());
          expect(observe(() => withoutOwnOps(() => accumulateGradients(loss))).ops.join(' ')).to.equal(
            `BroadcastTo ${expected}`.trim(),
          );
        });
        tf.dispose(parameters);
      });
    }
  });
});
