// An `import` of tfjs copies its exports once, for the whole process. So before that happens, forwarders take the
// places of the ops that are replaced. This file must not import tfjs itself, and nor must anything that it imports.
import type * as tf from '@tensorflow/tfjs';
import { stockOps, tfjsCore, type Replacement } from '../engine/stock-ops.js';
import { replaceMembers } from './patch.js';

type Name = keyof typeof stockOps;
type AnyOp = (...args: unknown[]) => tf.Tensor;

const current = { ...stockOps } as Record<Name, AnyOp>;

/** Functions that call the replacement of each op. */
export const forwarders = Object.fromEntries(
  Object.keys(stockOps).map((name) => [name, (...args: unknown[]) => current[name as Name](...args)]),
) as typeof stockOps;

replaceMembers(tfjsCore, forwarders);

/** Replaces each function, which layers call too, and its chained method. What an op makes on the way is freed. */
export function forwardTo(replacements: { [N in Name]: Replacement<N> }): void {
  const methods = tfjsCore.Tensor.prototype as unknown as Record<string, AnyOp | undefined>;
  for (const [name, replacement] of Object.entries(replacements)) {
    const op = (current[name as Name] = tfjsCore.op({ [name]: replacement as AnyOp }));
    if (!methods[name]) continue;
    replaceMembers(methods, {
      [name](this: tf.Tensor, ...args: unknown[]) {
        // `a.where(condition, b)` is the one method whose receiver is not the first argument.
        return name === 'where' ? op(args[0], this, args[1]) : op(this, ...args);
      },
    });
  }
}
