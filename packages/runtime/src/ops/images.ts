// Resizing, flipping and cropping images.
import * as tf from '@tensorflow/tfjs';
import { attr, FLOAT32 } from '../backend/native-ops.js';
import { callKernel } from '../engine/dispatch.js';
import { refusedGradient } from './refusals.js';
import { select } from './selection.js';
import { defineGradient, defineOp, gradientFrom, none } from './support/define.js';

type ResizeAttrs = tf.ResizeBilinearAttrs;

/** The [to, from] matrix by which a resize mixes one axis, found by resizing an identity. */
function mixingMatrix(kernel: string, from: number, to: number, attrs: ResizeAttrs): tf.Tensor {
  const images = tf.eye(from).reshape([1, from, 1, from]);
  return callKernel(kernel, { images }, { ...attrs, size: [to, 1] }).reshape([to, from]);
}

/** The stock gradient kernels ignore `halfPixelCenters`. */
function defineResizeGradient(kernel: string): void {
  const gradientName = `${kernel}Grad`;
  defineOp<Record<'dy' | 'images', tf.Tensor4D>, ResizeAttrs>(gradientName, {
    formula: ({ dy, images }, attrs) => {
      const [rows, columns] = [1, 2].map((axis) => mixingMatrix(kernel, images.shape[axis]!, dy.shape[axis]!, attrs));
      return tf.einsum('bijc,ih,jw->bhwc', dy, rows!, columns!);
    },
    routes: {
      tensorflow: {
        run: (ops, { dy, images }, { alignCorners, halfPixelCenters }) => {
          const original = kernel === 'ResizeBilinear' ? images : ops.ints(images.shape.slice(1, 3));
          const flags = [attr.bool('align_corners', alignCorners), attr.bool('half_pixel_centers', halfPixelCenters)];
          return ops.run(gradientName, [dy, original], [...FLOAT32, ...flags]);
        },
      },
    },
    gradient: gradientFrom([], (ddx, _, attrs) => ({
      dy: () => callKernel(kernel, { images: ddx }, attrs),
      images: none,
    })),
  });
}

defineResizeGradient('ResizeBilinear');
defineResizeGradient('ResizeNearestNeighbor');
defineGradient('FlipLeftRight', [], (dy) => ({ image: () => tf.reverse(dy, 2) }));

// As an attribute, each new fill value would be cached for good.
defineOp<{ image: tf.Tensor4D }, tf.CropAndResizeAttrs>('CropAndResize', {
  rewrites: [
    {
      when: (_, { extrapolationValue }) => extrapolationValue !== 0,
      to: (inputs, attrs) => {
        const crop = (image: tf.Tensor): tf.Tensor =>
          callKernel('CropAndResize', { ...inputs, image }, { ...attrs, extrapolationValue: 0 });
        const inside = crop(tf.fill([...inputs.image.shape.slice(0, 3), 1], 1)).greater(0);
        return select(inside, crop(inputs.image), attrs.extrapolationValue);
      },
    },
  ],
  gradient: refusedGradient('CropAndResize'),
});
