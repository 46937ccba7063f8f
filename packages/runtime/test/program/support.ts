import { LazyGraph, tf } from '@fulgur/runtime';
import { expect } from 'chai';

/** Lazy graphs exist on the native backend only. */
export const describeNative = tf.getBackend() === 'tensorflow' ? describe : describe.skip;

/** Everything that could leak. */
export function census() {
  const { binding } = tf.backend();
  const { numTensors, numDataBuffers, numBytes } = tf.memory();
  return {
    numTensors,
    numDataBuffers,
    numBytes,
    handles: binding.getNumOfTensors(),
  };
}

/** Chai's deep equality tells 0 from -0 in these. */
export const valuesOf = (tensors) => [tensors].flat().map((tensor) => [tensor.shape, [...tensor.dataSync()]]);

/** Runs `test` with a graph of its own, frees what it made, and fails if anything is left. */
export function withGraph(test: (graph: LazyGraph) => void, options = {}) {
  const before = census();
  const graph = new LazyGraph(options);
  try {
    tf.tidy(() => void test(graph));
  } finally {
    graph.dispose();
  }
  expect(census()).to.deep.equal(before);
}

/** Records `fn`, marks, and gives its results. */
export function lazily(graph: LazyGraph, fn) {
  const result = graph.record(() => tf.tidy(fn));
  graph.markStep();
  return result;
}

/** The first round plans, and later ones may hit the cache. Each must give eager's bits. */
export function expectEagerBits(graph: LazyGraph, fn: (round: number) => unknown, rounds = 3) {
  for (let round = 0; round < rounds; round++) {
    const step = () => fn(round);
    expect(valuesOf(lazily(graph, step)), `round ${round}`).to.deep.equal(valuesOf(tf.tidy(step)));
  }
}
