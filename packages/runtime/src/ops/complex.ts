// Complex numbers and Fourier transforms. As in PyTorch, a complex gradient is d/d(real) + i d/d(imaginary).
import * as tf from '@tensorflow/tfjs';
import { nativeBackend } from '../backend/binding.js';
import { sameShape } from '../base/shapes.js';
import { callKernel, type Rewrite } from '../engine/dispatch.js';
import { select } from './selection.js';
import { defineGradient } from './support/define.js';

export const conjugate = (x: tf.Tensor): tf.Tensor =>
  x.dtype === 'complex64' ? tf.complex(tf.real(x), tf.imag(x).neg()) : x;

export const byParts = (x: tf.Tensor, fn: (part: tf.Tensor) => tf.Tensor): tf.Tensor =>
  tf.complex(fn(tf.real(x)), fn(tf.imag(x)));

defineGradient('Complex', [], (dy) => ({ real: () => tf.real(dy), imag: () => tf.imag(dy) }));
defineGradient('Real', [], (dy) => ({ input: () => tf.complex(dy, tf.zerosLike(dy)) }));
defineGradient('Imag', [], (dy) => ({ input: () => tf.complex(tf.zerosLike(dy), dy) }));
defineGradient('ComplexAbs', ['x', 'out'], (dy, [x, y]) => {
  const scale = dy.div(select(y.equal(0), 1, y));
  return { x: () => byParts(x, (part) => part.mul(scale)) };
});
defineGradient('FFT', [], (dy) => ({ input: (shape) => byParts(tf.ifft(dy), (part) => part.mul(shape.at(-1)!)) }));
defineGradient('IFFT', [], (dy) => ({ input: (shape) => byParts(tf.fft(dy), (part) => part.div(shape.at(-1)!)) }));

/** The JavaScript kernels of arithmetic read past the end of a complex operand that broadcasts. */
export const stretchComplex = (name: string): Rewrite<Record<'a' | 'b', tf.Tensor>, object> => ({
  when: ({ a, b }) => a.dtype === 'complex64' && !nativeBackend() && !sameShape(a.shape, b.shape),
  to: ({ a, b }) => {
    const shape = tf.backend_util.assertAndGetBroadcastShape(a.shape, b.shape);
    const stretch = (x: tf.Tensor): tf.Tensor => byParts(x, (part) => part.broadcastTo(shape));
    return callKernel(name, { a: stretch(a), b: stretch(b) });
  },
});
