import { nn } from '@fulgur/nn';
import { scoped, tf } from '@fulgur/runtime';

/** GPT-2's linear layer, under transformers' name for it. Its weight is `[inFeatures, outFeatures]`. */
export class Conv1D extends nn.Module {
  weight: tf.Variable;
  bias: tf.Variable;

  constructor(
    readonly inFeatures: number,
    readonly outFeatures: number,
    deviation: number,
  ) {
    super();
    this.weight = nn.parameter([inFeatures, outFeatures], (shape) => tf.randomNormal(shape, 0, deviation));
    this.bias = nn.parameter([outFeatures]);
  }

  forward(x: tf.Tensor): tf.Tensor {
    return scoped(() => {
      const rows = tf.fused.matMul({ a: x.reshape([-1, this.inFeatures]), b: this.weight, bias: this.bias });
      return rows.reshape([...x.shape.slice(0, -1), this.outFeatures]);
    });
  }
}
