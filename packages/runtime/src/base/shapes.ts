// Arithmetic on shapes.

/** TensorFlow ends the process at 255 axes, and some ops add a few of their own. */
export const MAX_RANK = 250;

export function sameShape(a: readonly number[], b: readonly number[]): boolean {
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return false;
  return true;
}

export function sizeOf(shape: readonly number[]): number {
  let size = 1;
  for (let axis = 0; axis < shape.length; axis++) size *= shape[axis]!;
  return size;
}

export const range = (length: number): number[] => new Array<number>(length).fill(0).map((_, index) => index);

/** The shape of a reduction with `keepDims`. */
export const keptShape = (shape: number[], axes: number[]): number[] =>
  shape.map((size, axis) => (axes.includes(axis) ? 1 : size));

export const keepsOrder = (permutation: number[]): boolean => permutation.every((axis, index) => axis === index);
