// `timeDistributed`, with masks: tfjs hands each step the mask of the whole sequence.
import * as tf from '@tensorflow/tfjs';
import { isTensor } from '../../engine/containers.js';
import { scoped } from '../../engine/ownership.js';
import { firstOf, isModel, layerClass, type Kwargs, type Layer, type Tensors } from './internals.js';
import { setMask, type Mask } from './masks.js';
import { replaceMembers } from '../patch.js';

function callAtEachStep(this: { layer: Layer }, inputs: Tensors, kwargs: Kwargs = {}): tf.Tensor {
  return scoped(() => {
    const { layer } = this;
    const mask = kwargs.mask as Mask;
    const masks = mask && mask.rank > 2 ? tf.unstack(mask, 1) : [];
    const steps = tf.unstack(firstOf(inputs), 1).map((x, step) => {
      const y = firstOf(layer.call(x, { ...kwargs, mask: masks[step] }));
      const made =
        layer.supportsMasking && !isModel(layer) ? firstOf<Mask>(layer.computeMask(x, masks[step])) : y.kerasMask;
      return { y, made };
    });
    const y = tf.stack(
      steps.map(({ y }) => y),
      1,
    );
    const made = steps.map(({ made }) => made);
    if (made.every(isTensor)) return setMask(y, tf.stack(made, 1));
    // A step counts if any part of it does.
    return setMask(
      y,
      mask && mask.rank > 2
        ? mask
            .toBool()
            .reshape([...mask.shape.slice(0, 2), -1])
            .any(2)
        : mask,
    );
  });
}

export function patchTimeDistributed(): void {
  replaceMembers(layerClass<object>('TimeDistributed').prototype, { call: callAtEachStep });
}
