// Constant tensors.
import * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../base/shapes.js';
import { stockOps, type Replacement } from '../engine/stock-ops.js';
import { defineGradient, none } from './support/define.js';

/** From this many elements on, the backend fills the tensor. A smaller one is not worth an op. */
const LARGE = 1024;

const filledWith =
  (value: number, stock: Replacement<'zeros'>): Replacement<'zeros'> =>
  (shape, dtype = 'float32') =>
    sizeOf(shape) >= LARGE && (dtype === 'float32' || dtype === 'int32')
      ? tf.fill(shape, value, dtype)
      : stock(shape, dtype);

export const zeros = filledWith(0, stockOps.zeros);
export const ones = filledWith(1, stockOps.ones);

defineGradient('ZerosLike', [], () => ({ x: none }));
defineGradient('OnesLike', [], () => ({ x: none }));
