import { accumulateGradients, enableGrad, hold, tf } from '@fulgur/runtime';
import { expect } from 'chai';
import fc from 'fast-check';
import { describeNative, valuesOf, withGraph } from './support.js';

/** Fulgur's elementwise kernel, which can write over its inputs, takes matrices of the larger side. */
const SIDES = [3, 91];
const REGISTERS = 4;
const ROUNDS = 5;

/** Each takes two square matrices and a number that changes every round, and gives a square matrix. */
const OPS = {
  add: (a, b) => a.add(b),
  mul: (a, b) => a.mul(b).tanh(),
  divide: (a, b) => a.div(b.abs().add(1)),
  scale: (a, _, k) => a.mul(k),
  clip: (a, _, k) => a.clipByValue(-k, k),
  fill: (a, _, k) => tf.fill(a.shape, k).sub(a),
  matMul: (a, b) => a.matMul(b, true).sin(),
  softmax: (a) => a.softmax(),
  centre: (a) => a.sub(a.mean(0, true)),
  clone: (a) => a.clone(),
  addN: (a, b) => tf.addN([a, b, a.neg()]),
  shuffleRows: (a, b) => tf.stack([tf.unstack(a)[2], ...tf.unstack(b).slice(1)]),
  view: (a) => a.flatten().slice(0).reshape(a.shape).tile([1, 1]),
  subtract: (a, b) => a.sub(b),
  gather: (a, b) => a.gather(b.argMax(1)),
  select: (a, b) => tf.where(a.greater(b), a, b.relu()),
  fromHost: (a, _, k) => a.add(tf.tensor1d(Array.from({ length: a.shape[0] }, (_, i) => k - i))),
  notRecordable: (a, b) => a.add(tf.unique(b.argMax(1)).values.size),
  branch: (a, b) => (b.sum().dataSync()[0] > 0 ? a.cos() : a.square().sigmoid()),
};

const register = fc.nat(REGISTERS - 1);
const instruction = fc.record({
  kind: fc.oneof(
    { weight: 5, arbitrary: fc.constant('op') },
    { weight: 4, arbitrary: fc.constantFrom('eagerOp', 'read', 'dispose', 'assign', 'load', 'descend', 'mark') },
  ),
  op: fc.constantFrom(...Object.keys(OPS)),
  a: register,
  b: register,
  to: register,
});

/** Runs the program several times over, and gives all that it read. */
function interpret(program, side, graph) {
  const start = (seed) => tf.randomNormal([side, side], 0, 1, 'float32', seed + 1);
  const registers = Array.from({ length: REGISTERS }, (_, index) => hold(start(index)));
  const variables = [tf.variable(start(8)), tf.variable(start(9))];
  const seen = [];
  const put = (index, tensor) => {
    const held = hold(tensor);
    registers[index].dispose();
    registers[index] = held;
  };
  const actions = {
    op: ({ op, a, b, to }, k) => put(to, OPS[op](registers[a], registers[b], k)),
    read: ({ a }) => seen.push(valuesOf(registers[a])),
    dispose: ({ a }) => put(a, start(a)),
    assign: ({ a, to }) => variables[to % 2].assign(registers[a]),
    load: ({ a, to }) => put(to, variables[a % 2]),
    descend: ({ op, a, to }, k) => {
      const variable = variables[to % 2];
      enableGrad(() => void accumulateGradients(OPS[op](variable, registers[a], k).add(variable).square().mean()));
      variable.assign(variable.sub(variable.grad.mul(k / 10)));
    },
    mark: () => graph.markStep(),
  };
  for (let round = 0; round < ROUNDS; round++) {
    const k = 0.5 + round / 7;
    for (const step of program) {
      if (step.kind === 'eagerOp') tf.tidy(() => actions.op(step, k));
      else graph.record(() => tf.tidy(() => void actions[step.kind](step, k)));
    }
    graph.markStep();
  }
  seen.push(valuesOf([...registers, ...variables, ...variables.flatMap(({ grad }) => grad ?? [])]));
  tf.dispose([registers, variables]);
  return seen;
}

describeNative('random programs of ops, reads, assignments, gradients and disposals', () => {
  for (const side of SIDES)
    it(`give the same bits lazily as eagerly, and leak nothing, on matrices of side ${side}`, () => {
      const eager = { record: (fn) => fn(), markStep() {} };
      let cacheHits = 0;
      const property = fc.property(fc.array(instruction, { minLength: 3, maxLength: 16, size: 'max' }), (program) =>
        withGraph((graph) => {
          expect(interpret(program, side, graph)).to.deep.equal(interpret(program, side, eager));

          cacheHits += graph.stats.cacheHits;
        }),
      );
      const numRuns = (side < 10 ? 40 : 15) * Number(process.env.FULGUR_LAZY_RUNS ?? 1);
      fc.assert(property, { seed: 6, numRuns, includeErrorInReport: true });
      expect(cacheHits).to.be.above(numRuns);
    });
});
