// What the functions over grids share. A grid is `[batch, length, channels]` or `[batch, height, width, channels]`.
import { rules, scoped, tf, type Rule } from '@fulgur/runtime';
import { checkTensor, shapeMismatch, showShape } from '../arguments.js';

/** One number for both axes of an image, or `[height, width]`. */
export type Size2d = number | readonly [height: number, width: number];

/** How many axes lie between the batch and the channels. */
export type Axes = 1 | 2;

/** One value for all of those axes, or one for each. */
export type PerAxis<T = number> = T | readonly T[];

export type Pair<T = number> = [T, T];

export function perAxis(axes: Axes, item: Rule): Rule {
  const list = rules.custom(
    axes === 1 ? 'an array of one such' : 'a pair of such',
    (value) => rules.arrayOf(item).accepts(value) && (value as unknown[]).length === axes,
  );
  return rules.either(item, list);
}

export const sizeRule = (axes: Axes, least = 1): Rule => perAxis(axes, rules.integerFrom(least));

export const listOf = <T>(axes: Axes, value: PerAxis<T>): T[] =>
  Array.isArray(value) ? [...(value as T[])] : Array<T>(axes).fill(value as T);

/** The values for height and width. A sequence is an image of one row, whose height gets `neutral`. */
export const pairOf = <T>(axes: Axes, value: PerAxis<T>, neutral: T): Pair<T> =>
  [neutral, ...listOf(axes, value)].slice(-2) as Pair<T>;

export const eachAxis = <T>(make: (axis: 0 | 1) => T): Pair<T> => [make(0), make(1)];

export const times = <T>(length: number, make: (index: number) => T): T[] => Array.from({ length }, (_, i) => make(i));

export const layoutOf = (axes: Axes): string => `[batch, ${axes === 1 ? 'length' : 'height, width'}, channels]`;

/** Runs `fn` on `x` seen as a batch of images. As in PyTorch, `x` may lack the batch axis. */
export function onImages(owner: string, axes: Axes, x: tf.Tensor, fn: (images: tf.Tensor4D) => tf.Tensor): tf.Tensor {
  checkTensor(owner, 'x', x);
  const isBatch = x.rank === axes + 2;
  if ((!isBatch && x.rank !== axes + 1) || x.shape.slice(-axes - 1).includes(0)) {
    throw shapeMismatch(owner, `x must be ${layoutOf(axes)} or one such sample, not ${showShape(x.shape)}.`);
  }
  return scoped(() => {
    if (x.rank === 4) return fn(x as tf.Tensor4D);
    const y = fn(x.reshape([isBatch ? x.shape[0] : 1, ...(axes === 1 ? [1] : []), ...x.shape.slice(-axes - 1)]));
    return y.reshape([...(isBatch ? [x.shape[0]] : []), ...y.shape.slice(-axes - 1)]);
  });
}

export function checkChannels(owner: string, x: tf.Tensor, channels: number): void {
  if (x.shape.at(-1) === channels) return;
  const remedy = x.rank > 2 && x.shape[1] === channels ? ' Channels come last: move them there with tf.transpose.' : '';
  throw shapeMismatch(owner, `x must have ${channels} channels on its last axis, not ${showShape(x.shape)}.${remedy}`);
}

export function checkFit(owner: string, span: number, size: number): void {
  if (span <= size) return;
  throw shapeMismatch(owner, `a window of ${span} does not fit an axis of ${size}, padding included. Pad x more.`);
}

export const spanOf = (window: number, dilation: number): number => (window - 1) * dilation + 1;

export function padImages(images: tf.Tensor4D, paddings: Pair<Pair>, value = 0): tf.Tensor4D {
  return paddings.flat().some(Boolean) ? tf.pad(images, [[0, 0], ...paddings, [0, 0]], value) : images;
}

/** The rows (axis 0) or columns (axis 1) of `images` at `places`. */
export function pick(images: tf.Tensor4D, axis: 0 | 1, places: number[]): tf.Tensor4D {
  const isAll = places.length === images.shape[axis + 1] && places.every((place, index) => place === index);
  return isAll ? images : tf.gather(images, tf.tensor1d(places, 'int32'), axis + 1);
}

/** Applies `fn` to the rows, and then to the columns. */
export const alongBoth = (images: tf.Tensor4D, fn: (images: tf.Tensor4D, axis: 0 | 1) => tf.Tensor4D): tf.Tensor4D =>
  fn(fn(images, 0), 1);

/** One factor for each row or column, shaped to multiply images. */
export const factorsAlong = (axis: 0 | 1, values: number[]): tf.Tensor =>
  tf.tensor(values, axis === 0 ? [values.length, 1, 1] : [values.length, 1]);
