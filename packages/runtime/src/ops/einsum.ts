// Einstein summation as sums, transposes and matrix products, one pair of operands at a time.
import * as tf from '@tensorflow/tfjs';
import { FulgurError } from '../base/errors.js';
import { range, sizeOf } from '../base/shapes.js';
import { select } from './selection.js';
import { defineRewrite } from './support/define.js';
import { permute, reshapeTo } from './support/shapes.js';

/** A tensor with a label per axis. */
interface Term {
  tensor: tf.Tensor;
  labels: string[];
}

const ELLIPSIS = '...';

const sizesOf = ({ tensor, labels }: Term, chosen: string[]): number[] =>
  chosen.map((label) => tensor.shape[labels.indexOf(label)]!);

const arrange = ({ tensor, labels }: Term, order: string[]): tf.Tensor =>
  permute(
    tensor,
    order.map((label) => labels.indexOf(label)),
  );

/** The axes under an ellipsis are numbered from the right, so that they line up as in broadcasting. */
function labelsOf(subscripts: string, ellipsisRank: number): string[] {
  const hidden = range(ellipsisRank).map((axis) => String(ellipsisRank - axis));
  return (subscripts.match(/\.\.\.|./g) ?? []).flatMap((label) => (label === ELLIPSIS ? hidden : [label]));
}

function parse(equation: string, tensors: tf.Tensor[]): { terms: Term[]; output: string[] } {
  const invalid = (problem: string): FulgurError =>
    new FulgurError(
      'INVALID_EINSUM',
      `einsum('${equation}') of ${tensors.map((t) => `[${t.shape.join(', ')}]`).join(', ')}: ${problem}.`,
    );
  const [left = '', right, ...rest] = equation.replace(/\s/g, '').split('->');
  const operands = left.split(',');
  if (rest.length > 0 || ![...operands, right ?? ''].every((part) => /^[a-z]*(\.\.\.)?[a-z]*$/i.test(part))) {
    throw invalid("write letters and at most one '...' per operand, as in '...ij,jk->...ik'");
  }
  if (operands.length !== tensors.length) throw invalid(`the equation has ${operands.length} operands`);

  const hiddenRanks = operands.map((operand, index) =>
    operand.includes(ELLIPSIS) ? Math.max(0, tensors[index]!.rank - operand.length + ELLIPSIS.length) : 0,
  );
  const sizes = new Map<string, number>();
  const terms = tensors.map((tensor, index) => {
    const labels = labelsOf(operands[index]!, hiddenRanks[index]!);
    if (labels.length !== tensor.rank) throw invalid(`'${operands[index]}' does not fit a rank of ${tensor.rank}`);
    labels.forEach((label, axis) => {
      const [size, known = 1] = [tensor.shape[axis]!, sizes.get(label)];
      const first = tensor.shape[labels.indexOf(label)];
      if (size !== first || (size !== known && size !== 1 && known !== 1))
        throw invalid(`the sizes along '${label}' differ`);
      sizes.set(label, known === 1 ? size : known);
    });
    return { tensor, labels };
  });

  const usedOnce = [...left].filter((letter) => /[a-z]/i.test(letter) && left.split(letter).length === 2);
  const output = labelsOf(right ?? ELLIPSIS + usedOnce.sort().join(''), Math.max(...hiddenRanks));
  if (new Set(output).size < output.length || !output.every((label) => sizes.has(label))) {
    throw invalid('each letter of the output must appear there once, and in an operand');
  }
  // An axis of size 1 that broadcasts is simply absent from its term.
  const squeeze = (term: Term): Term => {
    const labels = term.labels.filter((label, axis) => term.tensor.shape[axis] === sizes.get(label));
    return { tensor: reshapeTo(term.tensor, sizesOf(term, labels)), labels };
  };
  return { terms: terms.map(squeeze), output };
}

/** Takes the diagonal over repeated labels, and sums over those that are not `needed`. */
function simplify({ tensor, labels }: Term, needed: string[]): Term {
  const isKept = (label: string, axis: number): boolean => needed.includes(label) && labels.indexOf(label) === axis;
  const positions = (axis: number): tf.Tensor =>
    tf.range(0, tensor.shape[axis]!).reshape(labels.map((_, at) => (at === axis ? -1 : 1)));
  const diagonal = labels.reduce((masked, label, axis) => {
    const first = labels.indexOf(label);
    return first === axis
      ? masked
      : select(positions(first).equal(positions(axis)), masked.toFloat(), 0).cast(tensor.dtype);
  }, tensor);
  const summed = range(tensor.rank).filter((axis) => !isKept(labels[axis]!, axis));
  return { tensor: summed.length > 0 ? diagonal.sum(summed) : diagonal, labels: labels.filter(isKept) };
}

function contract(first: Term, second: Term, needed: string[]): Term {
  const a = simplify(first, [...needed, ...second.labels]);
  const b = simplify(second, [...needed, ...first.labels]);
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const batch = shared.filter((label) => needed.includes(label));
  const inner = shared.filter((label) => !needed.includes(label));
  const [rows, columns] = [a, b].map(({ labels }) => labels.filter((label) => !shared.includes(label))) as [
    string[],
    string[],
  ];
  const matrices = (term: Term, ...groups: string[][]): tf.Tensor => {
    const shape = (batch.length > 0 ? [batch, ...groups] : groups).map((group) => sizeOf(sizesOf(term, group)));
    return reshapeTo(arrange(term, [...batch, ...groups.flat()]), shape);
  };
  // The product transposes the second factor for free when its summed axes come last.
  const transposeB = inner.includes(b.labels.at(-1)!);
  const right = transposeB ? matrices(b, columns, inner) : matrices(b, inner, columns);
  const product = tf.matMul(matrices(a, rows, inner), right, false, transposeB);
  const shape = [...sizesOf(a, [...batch, ...rows]), ...sizesOf(b, columns)];
  return { tensor: reshapeTo(product, shape), labels: [...batch, ...rows, ...columns] };
}

function einsum(tensors: tf.Tensor[], { equation }: tf.EinsumAttrs): tf.Tensor {
  const { terms, output } = parse(equation, tensors);
  const total = terms.reduce((soFar, term, index) =>
    contract(soFar, term, [...output, ...terms.slice(index + 1).flatMap(({ labels }) => labels)]),
  );
  const result = arrange(simplify(total, output), output);
  return tensors.includes(result) ? result.clone() : result;
}

defineRewrite('Einsum', { to: einsum });
