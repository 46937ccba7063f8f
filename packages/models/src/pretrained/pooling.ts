import { checkOptions, checkValue, rules, scoped, tf } from '@fulgur/runtime';
import { checkShape, misshapen, TENSOR } from './inputs.js';

/**
 * One embedding for each text, `[batch, width]`: the mean of its tokens' states, without the padding. With `normalize`,
 * each has length 1, so that a product of two is their cosine.
 */
export function meanPooling(
  lastHiddenState: tf.Tensor,
  attentionMask: tf.Tensor,
  options: { normalize?: boolean } = {},
): tf.Tensor {
  checkValue('meanPooling', 'lastHiddenState', lastHiddenState, TENSOR);
  checkValue('meanPooling', 'attentionMask', attentionMask, TENSOR);
  checkOptions('meanPooling', options, { normalize: rules.boolean });
  if (lastHiddenState.rank !== 3)
    throw misshapen('meanPooling', 'lastHiddenState', '[batch, tokens, width]', lastHiddenState);
  checkShape('meanPooling', 'attentionMask', attentionMask, lastHiddenState.shape.slice(0, 2));
  return scoped(() => {
    const weights = attentionMask.toFloat().expandDims(2);
    const mean = tf.div(tf.mul(lastHiddenState, weights).sum(1), weights.sum(1).maximum(1e-9));
    return options.normalize ? tf.div(mean, mean.square().sum(1, true).maximum(1e-24).sqrt()) : mean;
  });
}
