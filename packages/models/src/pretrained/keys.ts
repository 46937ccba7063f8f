// The names under which files hold a model's variables.
import type { nn } from '@fulgur/nn';
import type { tf } from '@fulgur/runtime';

/** The parameters and buffers, a tied parameter under each of its names. */
export const variablesOf = (model: nn.Module): [string, tf.Variable][] => [
  ...model.namedParameters({ removeDuplicate: false }),
  ...model.namedBuffers(),
];

export const ownerPathOf = (key: string): string => key.slice(0, Math.max(0, key.lastIndexOf('.')));
