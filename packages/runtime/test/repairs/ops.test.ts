import { fileURLToPath } from 'node:url';
import { accumulateGradients, enableGrad, FulgurError, tf } from '@fulgur/runtime';
import { expect } from 'chai';
import { onEachBackend } from '../../../../test/support/backends.js';
import { runScript } from '../../../../test/support/cli.js';
import { REFUSALS } from '../../src/ops/refusals.js';

const tidied = (test: () => void) => () => tf.tidy(() => void test());
const ints = (values) => tf.tensor(values, undefined, 'int32');

function expectError(fn: () => unknown, code: string, ...parts: string[]): void {
  expect(fn).to.throw(FulgurError).that.includes({ code });
  for (const part of parts) expect(fn).to.throw(part);
}

/** Each op without a gradient, applied to a vector of four floats. */
const REFUSED = {
  Bincount: (x) => tf.bincount(ints([0, 1, 1, 0]), x, 2),
  CropAndResize: (x) => tf.image.cropAndResize(x.reshape([1, 2, 2, 1]), [[0, 0, 1, 1]], [0], [2, 2]),
  DenseBincount: (x) => tf.denseBincount(ints([0, 1, 1, 0]), x, 2),
  NonMaxSuppressionV5: (x) => tf.image.nonMaxSuppressionWithScore(tf.eye(4), x, 2).selectedScores,
  RaggedGather: (x) => tf.raggedGather([ints([0, 1, 4])], x, ints([1]), 1).outputDenseValues,
  RaggedRange: (x) => tf.raggedRange(x, x.add(2), [1, 1, 1, 1]).rtDenseValues,
  RaggedTensorToTensor: (x) => tf.raggedTensorToTensor(ints([2, 3]), x, 0, [ints([0, 1, 4])], ['ROW_SPLITS']),
  RotateWithOffset: (x) => tf.image.rotateWithOffset(x.reshape([1, 2, 2, 1]), 1),
  SparseFillEmptyRows: (x) => tf.sparse.sparseFillEmptyRows(ints([[0], [1], [2], [4]]), x, ints([5]), 0).outputValues,
  SparseSegmentMean: (x) => tf.sparse.sparseSegmentMean(x, ints([0, 1]), ints([0, 0])),
  SparseSegmentSum: (x) => tf.sparse.sparseSegmentSum(x, ints([0, 1]), ints([0, 0])),
  SparseToDense: (x) => tf.sparseToDense(ints([0, 1, 2, 4]), x, [5]),
  Transform: (x) => tf.image.transform(x.reshape([1, 2, 2, 1]), [[1, 0, 0, 0, 1, 0, 0, 0]]),
  Unique: (x) => tf.unique(x).values,
};

describe('repaired ops', () => {
  onEachBackend(() => {
    for (const [kernel, [op, remedy]] of Object.entries(REFUSALS)) {
      it(
        `${op} says that it has no gradient, and what to use`,
        tidied(() => {
          const x = tf.tensor([1, 2, 3, 4]);
          expect(REFUSED[kernel](x).size).to.be.above(0);
          expectError(() => tf.grad((value) => REFUSED[kernel](value).sum())(x), 'NO_GRADIENT', `tf.${op} `, remedy);
        }),
      );
    }

    it(
      'differentiates by the attributes that an op had, when their array is reused',
      tidied(() => {
        const begin = [0];
        const firstThenLast = (x) => {
          const first = x.slice(begin, 1).mul(5);
          begin[0] = 2;
          return first.add(x.slice(begin, 1)).sum();
        };
        expect(
          tf
            .grad(firstThenLast)(tf.ones([3]))
            .arraySync(),
        ).to.deep.equal([5, 0, 1]);
      }),
    );

    it(
      'gives divNoNan a gradient of zero where the divisor is zero',
      tidied(() => {
        const gradients = tf.grads((a, b) => tf.divNoNan(a, b).sum())([tf.tensor([1, 4]), tf.tensor([0, 2])]);
        expect(gradients.map((gradient) => gradient.abs().arraySync())).to.deep.equal([
          [0, 0.5],
          [0, 1],
        ]);
      }),
    );

    it(
      'breaks ties in max pooling the same way to first and second order',
      tidied(() => {
        const x = tf.tensor4d([0, 1, 1, 1], [1, 2, 2, 1]);
        const spread = (dy) => tf.grad((input) => input.maxPool(2, 2, 'valid'))(x, dy);
        const weighted = (dy) => spread(dy).flatten().dot([1, 10, 100, 1000]);
        expect(
          tf
            .grad(weighted)(tf.ones([1, 1, 1, 1]))
            .dataSync()[0],
        ).to.equal(10);
      }),
    );

    it(
      'computes dilation2d alike with and without a tape',
      tidied(() => {
        const [x, filter] = [tf.range(0, 50).sin().reshape([1, 5, 5, 2]), tf.range(0, 12).cos().reshape([3, 2, 2])];
        const dilate = (input) => input.dilation2d(filter, 1, 'same', 2);
        const { value } = tf.valueAndGrad(dilate)(x, tf.onesLike(x));
        expect(value.arraySync()).to.deep.equal(dilate(x).arraySync());
      }),
    );

    it(
      'fills a crop outside the image',
      tidied(() => {
        const crop = tf.image.cropAndResize(
          tf.tensor4d([1, 2], [1, 1, 2, 1]),
          [[0, 0, 0, 2]],
          [0],
          [1, 3],
          'bilinear',
          7,
        );
        expect([...crop.dataSync()]).to.deep.equal([1, 2, 7]);
      }),
    );

    it(
      'keeps the types of whole numbers',
      tidied(() => {
        const x = ints([
          [1, -2],
          [3, 4],
        ]);
        const results = [
          tf.where(x.greater(0), x, x.neg()),
          x.step(),
          x.sum(0),
          tf.einsum('ii->i', x),
          tf.ones([40, 40], 'int32').sum(),
        ];
        expect(results.map(({ dtype }) => dtype)).to.have.members(Array(5).fill('int32'));
        expect(results.map((result) => result.arraySync())).to.deep.equal([
          [
            [1, 2],
            [3, 4],
          ],
          [
            [1, 0],
            [1, 1],
          ],
          [4, 2],
          [1, 4],
          1600,
        ]);
        expect(tf.moments(x).variance.arraySync()).to.equal(5.25);
        expect(x.exp().shape).to.deep.equal([2, 2]);
        expect(x.isDisposed).to.equal(false);
      }),
    );

    it(
      'passes an empty batch through, forward and backward',
      tidied(() => {
        const table = tf.ones([3, 2]);
        const loss = (weights) =>
          weights.gather(ints([])).matMul(weights, false, true).add([1, 2, 3]).relu().sum(0).sum();
        expect(tf.grad(loss)(table).arraySync()).to.deep.equal(tf.zerosLike(table).arraySync());
      }),
    );

    it(
      'names an index that is out of range',
      tidied(() => {
        for (const index of [3, -1])
          expect(() => tf.gather(tf.ones([3, 2]), [0, index])).to.throw(`${index} is not in [0, `);
      }),
    );

    it(
      'explains a bad equation, padding or window',
      tidied(() => {
        const [matrix, image] = [tf.ones([2, 3]), tf.ones([1, 2, 2, 1])];
        expectError(() => tf.einsum('ij,jk->ik', matrix, matrix), 'INVALID_EINSUM', "along 'j'", '[2, 3]');
        expectError(() => tf.einsum('ij->k', matrix), 'INVALID_EINSUM', 'output');
        expectError(() => tf.einsum('i->i', matrix), 'INVALID_EINSUM', 'rank of 2');
        expectError(() => tf.einsum('ij,jk', matrix), 'INVALID_EINSUM', '2 operands');
        expectError(() => tf.einsum('i-j', matrix), 'INVALID_EINSUM', 'letters');
        expectError(() => tf.maxPool(image, 2, 1, 'full'), 'INVALID_PADDING', "'full'");
        expectError(() => tf.avgPool(image, 5, 1, 1), 'INVALID_SHAPE', 'window of 5');
      }),
    );

    it(
      'drops an axis in a strided slice',
      tidied(() => {
        // x[1, ::-1, ::2]
        const y = tf.range(0, 12).reshape([2, 2, 3]).stridedSlice([1, 0, 0], [2, 0, 0], [1, -1, 2], 6, 6, 0, 0, 1);
        expect(y.arraySync()).to.deep.equal([
          [9, 11],
          [6, 8],
        ]);
      }),
    );

    it('runs a causal convolution layer', () => {
      const config = { filters: 1, kernelSize: 2, dilationRate: 2, padding: 'causal', inputShape: [5, 1] };
      const model = tf.sequential({ layers: [tf.layers.conv1d({ ...config, activation: 'relu' })] });
      expect(model.outputShape).to.deep.equal([null, 5, 1]);
      enableGrad(() => {
        model.setWeights([tf.tensor3d([10, 1], [2, 1, 1]), tf.tensor([-1.5])]);
        const y = model.apply(tf.range(1, 6).reshape([1, 5, 1]));
        expect([...y.dataSync()]).to.deep.equal([0, 0.5, 11.5, 22.5, 33.5]);
        accumulateGradients(y.sum());
        expect([...model.weights[0].read().grad.dataSync()]).to.deep.equal([6, 14]);
      });
      model.dispose();
    });

    it(
      'reaches the ops that layers call',
      tidied(() => {
        const y = tf.layers.softmax({ axis: 1 }).apply(tf.zeros([1, 4, 2]));
        expect([...y.dataSync()]).to.deep.equal(Array(8).fill(0.25));
      }),
    );
  });

  it('refuses a complex gradient that would be wrong', function () {
    if (tf.getBackend() !== 'tensorflow') this.skip();
    const squared = (x) => tf.real(tf.complex(x, x).square()).sum();
    tf.tidy(() => void expectError(() => tf.grad(squared)(tf.ones([2])), 'NO_GRADIENT', 'Square', 'complex64'));
  });

  for (const [order, expected] of [
    ['after', { own: true, required: true, chained: true, fulgur: true, gather: true }],
    ['before', { own: false, required: true, chained: true, fulgur: true, gather: true }],
  ]) {
    it(`reaches a program that imports tfjs itself, ${order} Fulgur`, async () => {
      const script = fileURLToPath(new URL('fixtures/own-import.mjs', import.meta.url));
      const { stdout, stderr } = await runScript(script, [order]);
      expect(JSON.parse(stdout || 'null'), stderr).to.deep.equal(expected);
    });
  }
});
