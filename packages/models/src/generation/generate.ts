// Continues a batch of prompts one token at a time.
import { FulgurError, noGrad, tf, warnOnce } from '@fulgur/runtime';
import type { ModelConfig } from '../pretrained/config.js';
import { checkShape, sizesOf, type TextInputs } from '../pretrained/inputs.js';
import { KeyValueCache } from './cache.js';
import { choose } from './choose.js';
import { settingsOf, type GenerateOptions } from './options.js';

export interface Generator {
  /** `[batch, vocabulary]`, for the token after the last one. */
  nextLogits(inputs: TextInputs): tf.Tensor;
  maxPositions: number;
  defaults: ModelConfig;
}

interface Row {
  ids: number[];
  mask: number[];
  /** Padding takes no position. */
  positions: number[];
  hasEnded: boolean;
}

function rowsOf({ inputIds, attentionMask }: GenerateOptions): Row[] {
  checkShape('generate', 'attentionMask', attentionMask, sizesOf('generate', inputIds));
  const masks = attentionMask?.arraySync() as number[][] | undefined;
  return (inputIds.arraySync() as number[][]).map((ids, index) => {
    const mask = masks?.[index] ?? ids.map(() => 1);
    if (!mask.at(-1)) {
      throw new FulgurError(
        'INVALID_PADDING',
        `generate: row ${index} ends in padding, so there is nothing to continue. Encode the prompts with paddingSide: 'left'.`,
      );
    }
    let count = 0;
    return { ids, mask, positions: mask.map((isReal) => (isReal ? count++ : 0)), hasEnded: false };
  });
}

/** How many new tokens the model's positions leave room for. The last one is never read, so it needs none. */
function roomAfter(rows: Row[], maxPositions: number): number {
  const longest = rows.reduce((most, { positions }) => Math.max(most, positions.at(-1)! + 1), 0);
  if (longest <= maxPositions) return maxPositions - longest + 1;
  throw new FulgurError(
    'SEQUENCE_TOO_LONG',
    `generate: the model takes at most ${maxPositions} tokens, and a prompt has ${longest}.`,
  );
}

export function generate(model: Generator, options: GenerateOptions): tf.Tensor2D {
  const settings = settingsOf(options, model.defaults);
  const rows = rowsOf(options);
  const ends = [settings.eosTokenId].flat();
  const room = roomAfter(rows, model.maxPositions);
  const isPadded = rows.some(({ mask }) => mask.includes(0));
  const cache = new KeyValueCache();
  const tensorOf = (pick: (row: Row) => number[]) => tf.tensor2d(rows.map(pick), undefined, 'int32');

  function step(): void {
    const logits = model.nextLogits({
      inputIds: tensorOf(({ ids }) => ids.slice(cache.length)),
      positionIds: tensorOf(({ positions }) => positions.slice(cache.length)),
      attentionMask: isPadded ? tensorOf(({ mask }) => mask) : undefined,
      pastKeyValues: cache,
    });
    cache.length = rows[0]!.ids.length;
    const [values, width] = [logits.dataSync<'float32'>(), logits.shape[1]!];
    const draws = settings.doSample ? tf.randomUniform([rows.length]).dataSync() : [];
    rows.forEach((row, index) => {
      const own = values.subarray(index * width, (index + 1) * width);
      const earlier = row.ids.filter((_, at) => row.mask[at]);
      const id = row.hasEnded ? (settings.padTokenId ?? ends[0]!) : choose(own, earlier, settings, draws[index] ?? 0);
      row.ids.push(id);
      row.mask.push(1);
      row.positions.push(row.positions.at(-1)! + 1);
      row.hasEnded ||= ends.includes(id);
    });
  }

  try {
    for (let made = 0; made < settings.maxNewTokens && rows.some(({ hasEnded }) => !hasEnded); made++) {
      if (made === room) {
        warnOnce('SEQUENCE_TOO_LONG', `generate stopped early: the model takes at most ${model.maxPositions} tokens.`);
        break;
      }
      noGrad(step);
    }
  } finally {
    cache.dispose();
  }
  return tensorOf(({ ids }) => ids);
}
