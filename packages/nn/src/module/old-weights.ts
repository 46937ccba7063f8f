// Weights that were saved while some of their layers' options had no effect.
import { onceIgnoredIn, warnOfOnceIgnored } from '@fulgur/runtime';
import type { Holder } from './fields.js';
import { treeOf } from './tree.js';

/** Whether the module computes something else than it did in the first release. */
export const usesOnceIgnored = (root: Holder): boolean => onceIgnoredIn(treeOf(root, { build: false }).holders) !== '';

/** Call it when the module is given a checkpoint of that release. */
export const warnOfOldWeights = (root: Holder): void => warnOfOnceIgnored(treeOf(root, { build: false }).holders);
