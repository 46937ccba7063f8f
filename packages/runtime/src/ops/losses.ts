// The cross-entropies of `tf.losses`, written so that their gradients follow from their values.
import * as tf from '@tensorflow/tfjs';
import { logSoftmax } from './softmax.js';
import { asTensor } from './support/shapes.js';

type Loss = typeof tf.losses.softmaxCrossEntropy;

function lossOf(
  name: 'softmaxCrossEntropy' | 'sigmoidCrossEntropy',
  classCount: (labels: tf.Tensor) => number,
  unweighted: (labels: tf.Tensor, logits: tf.Tensor) => tf.Tensor,
): Loss {
  const loss: Loss = (labelValues, logitValues, weights, smoothing = 0, reduction) => {
    const [labels, logits] = [asTensor(labelValues), asTensor(logitValues)];
    tf.util.assertShapesMatch(labels.shape, logits.shape, `Error in ${name}: `);
    const targets = smoothing > 0 ? labels.mul(1 - smoothing).add(smoothing / classCount(labels)) : labels;
    return tf.losses.computeWeightedLoss(unweighted(targets, logits), weights, reduction);
  };
  return tf.op({ [name]: loss });
}

export const crossEntropies = {
  // The stock gradient assumes that the labels sum to 1.
  softmaxCrossEntropy: lossOf(
    'softmaxCrossEntropy',
    (labels) => labels.shape.at(-1)!,
    (labels, logits) => logSoftmax(logits).mul(labels).sum(-1).neg(),
  ),
  // The stock formula has two kinks at a logit of 0, where its gradient is off by a half.
  sigmoidCrossEntropy: lossOf(
    'sigmoidCrossEntropy',
    () => 2,
    (labels, logits) => tf.softplus(logits).mul(tf.sub(1, labels)).add(tf.softplus(logits.neg()).mul(labels)),
  ),
};
