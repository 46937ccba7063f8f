import { checkOptions, checkValue, rules, type tf } from '@fulgur/runtime';
import * as F from '../functional/activations.js';
import { gelu, GELU_RULES, type GeluOptions } from '../functional/gelu.js';
import { Module } from '../module/module.js';

const AXIS = rules.numeric('an integer', Number.isInteger);

/** `max(x, 0)`. */
export class ReLU extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.relu(x);
  }
}

/** `min(max(x, 0), 6)`. */
export class ReLU6 extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.relu6(x);
  }
}

/** `1 / (1 + e⁻ˣ)`. */
export class Sigmoid extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.sigmoid(x);
  }
}

/** The hyperbolic tangent. */
export class Tanh extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.tanh(x);
  }
}

/** `x · sigmoid(x)`, also called swish. */
export class SiLU extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.silu(x);
  }
}

/** `log(1 + eˣ)`. */
export class Softplus extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.softplus(x);
  }
}

/** `x · tanh(softplus(x))`. */
export class Mish extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.mish(x);
  }
}

/** `relu6(x + 3) / 6`. */
export class Hardsigmoid extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.hardsigmoid(x);
  }
}

/** `x · hardsigmoid(x)`. */
export class Hardswish extends Module {
  forward(x: tf.Tensor): tf.Tensor {
    return F.hardswish(x);
  }
}

/** `x` where it is positive, and `negativeSlope · x` elsewhere. */
export class LeakyReLU extends Module {
  constructor(readonly negativeSlope = 0.01) {
    super();
    checkValue('nn.LeakyReLU', 'negativeSlope', negativeSlope, rules.finite);
  }

  forward(x: tf.Tensor): tf.Tensor {
    return F.leakyRelu(x, this.negativeSlope);
  }
}

/** `x` where it is positive, and `alpha · (eˣ - 1)` elsewhere. */
export class ELU extends Module {
  constructor(readonly alpha = 1) {
    super();
    checkValue('nn.ELU', 'alpha', alpha, rules.finite);
  }

  forward(x: tf.Tensor): tf.Tensor {
    return F.elu(x, this.alpha);
  }
}

/** Turns the values along the axis `dim` into probabilities. */
export class Softmax extends Module {
  constructor(readonly dim = -1) {
    super();
    checkValue('nn.Softmax', 'dim', dim, AXIS);
  }

  forward(x: tf.Tensor): tf.Tensor {
    return F.softmax(x, this.dim);
  }
}

/** The logarithm of {@link Softmax}, computed without underflow. */
export class LogSoftmax extends Module {
  constructor(readonly dim = -1) {
    super();
    checkValue('nn.LogSoftmax', 'dim', dim, AXIS);
  }

  forward(x: tf.Tensor): tf.Tensor {
    return F.logSoftmax(x, this.dim);
  }
}

/** The Gaussian error linear unit. */
export class GELU extends Module {
  readonly approximate: GeluOptions['approximate'];

  constructor(options: GeluOptions = {}) {
    super();
    checkOptions('nn.GELU', options, GELU_RULES);
    this.approximate = options.approximate;
  }

  forward(x: tf.Tensor): tf.Tensor {
    return gelu(x, { approximate: this.approximate });
  }
}
