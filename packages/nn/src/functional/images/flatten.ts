import { checkOptions, FulgurError, rules, scoped, tf, type Rules } from '@fulgur/runtime';
import { checkTensor, shapeMismatch, showShape } from '../arguments.js';

/** The options of {@link flatten} and of `nn.Flatten`. */
export interface FlattenOptions {
  /**
   * Whether the last axis holds channels, which PyTorch has before the others. They then come out one whole channel
   * after another. With `false` the values keep their order. Defaults to `true` for images, and must be given for rank 3.
   */
  channelsLast?: boolean;
}

const OWNER = 'flatten';
export const FLATTEN_RULES: Rules<FlattenOptions> = { channelsLast: rules.boolean };

/** Makes one row of each sample, in the order in which PyTorch would, so that its weights fit the next layer. */
export function flatten(x: tf.Tensor, options: FlattenOptions = {}): tf.Tensor {
  checkTensor(OWNER, 'x', x, ['float32', 'int32', 'bool']);
  checkOptions(OWNER, options, FLATTEN_RULES);
  if (x.rank < 2) throw shapeMismatch(OWNER, `x must be [batch, ...] with 2 axes or more, not ${showShape(x.shape)}.`);
  const [batch, channels] = [x.shape[0], x.shape.at(-1)!];
  const places = tf.util.sizeFromShape(x.shape.slice(1, -1));
  const asRows = (values: tf.Tensor) => values.reshape([batch, places * channels]);
  if (options.channelsLast === false || places === 1 || channels === 1) return asRows(x);
  if (x.rank === 3 && !options.channelsLast) {
    throw new FulgurError(
      'SHAPE_MISMATCH',
      `${OWNER}: ${showShape(x.shape)} can be flattened in two orders. Pass { channelsLast: true } for the output of a ` +
        'Conv1d or a pooling, and { channelsLast: false } for a sequence or an image without channels.',
    );
  }
  return scoped(() => asRows(tf.transpose(x.reshape([batch, places, channels]), [0, 2, 1])));
}
