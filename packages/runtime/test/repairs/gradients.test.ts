import { tf } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';
import { onEachBackend } from '../../../../test/support/backends.js';
import { checkGradients } from '../../../../test/support/finite-differences.js';
import { REFUSALS } from '../../src/ops/refusals.js';
import { Draw } from './draw.js';
import { ELEMENTWISE_CASES } from './elementwise-cases.js';
import { LAYOUT_CASES } from './layout-cases.js';
import { NETWORK_CASES } from './network-cases.js';

const CASES = { ...ELEMENTWISE_CASES, ...LAYOUT_CASES, ...NETWORK_CASES };
const RUNS = Number(process.env.FULGUR_GRADIENT_RUNS ?? 12);

const words = (text: string): string[] => text.trim().split(/\s+/);
const kernelsOf = (title: string): string[] => words(title.split(':')[0]);

/** These have no float input, or no float output. */
const NOTHING_TO_DIFFERENTIATE = words(`
  All Any ArgMax ArgMin BitwiseAnd BroadcastArgs Draw Equal Fill Greater GreaterEqual IsFinite IsInf IsNan Less
  LessEqual LinSpace LogicalAnd LogicalNot LogicalOr Multinomial NonMaxSuppressionV3 NonMaxSuppressionV4 NotEqual
  OneHot Range SearchSorted SparseReshape StaticRegexReplace StringNGrams StringSplit StringToHashBucketFast`);

/** No op calls these any more: the ones that did are computed from simpler kernels. */
const SUPERSEDED = words(`
  AvgPool3DGrad MaxPool3DGrad Dilation2DBackpropFilter Dilation2DBackpropInput LRNGrad FusedDepthwiseConv2D`);

function recordingKernels(seen: Set<string>, fn: () => void): void {
  const engine = tf.engine();
  const { runKernel } = engine;
  engine.runKernel = (name, ...rest) => (seen.add(name), runKernel.call(engine, name, ...rest));
  try {
    fn();
  } finally {
    engine.runKernel = runKernel;
  }
}

describe('first and second derivatives match finite differences', () => {
  it('accounts for every kernel in the registry', () => {
    const registered = ['tensorflow', 'cpu'].flatMap((backend) => tf.getKernelsForBackend(backend));
    // Fulgur's own fused kernels are checked beside the features that use them.
    const names = registered.map(({ kernelName }) => kernelName).filter((name) => !name.startsWith('Fulgur'));
    const checked = Object.keys(CASES).flatMap(kernelsOf);
    const accountedFor = [...checked, ...Object.keys(REFUSALS), ...NOTHING_TO_DIFFERENTIATE, ...SUPERSEDED];
    expect(names.filter((name) => !accountedFor.includes(name))).to.deep.equal([]);
    expect(accountedFor.filter((name) => !names.includes(name))).to.deep.equal([]);
  });

  onEachBackend(() => {
    for (const [title, makeCase] of Object.entries(CASES)) {
      it(title, () => {
        const seen = new Set<string>();
        const tensorsBefore = tf.memory().numTensors;
        const property = fc.property(fc.gen(), fc.noShrink(fc.nat()), (generate, seed) =>
          tf.tidy(() => {
            const [fn, inputs] = makeCase(new Draw(generate, seed));
            recordingKernels(seen, () => checkGradients(fn, inputs, { seed }));
          }),
        );
        fc.assert(property, { seed: 3, numRuns: RUNS, unbiased: true, includeErrorInReport: true });
        expect([...seen]).to.include.members(kernelsOf(title));
        expect(SUPERSEDED.filter((name) => seen.has(name))).to.deep.equal([]);
        expect(tf.memory().numTensors).to.equal(tensorsBefore);
      });
    }
  });
});
