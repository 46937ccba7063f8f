// Picks one row's next token from its logits.
import { FulgurError } from '@fulgur/runtime';
import type { GenerationSettings } from './options.js';

type Sampling = Pick<GenerationSettings, 'temperature' | 'topK' | 'topP'>;

/** The tokens that may be drawn, likeliest first, and a weight for each. */
function candidates(
  logits: Float32Array,
  largest: number,
  { temperature, topK, topP }: Sampling,
): [id: number, weight: number][] {
  // Tokens that tie with the last one stay too, as in transformers.
  const least = logits.toSorted().at(-topK) ?? -Infinity;
  const kept: [number, number][] = [];
  logits.forEach((logit, id) => logit >= least && kept.push([id, Math.exp((logit - largest) / temperature)]));
  kept.sort((a, b) => b[1] - a[1]);
  if (topP === 1) return kept;
  let missing = topP * kept.reduce((sum, [, weight]) => sum + weight, 0);
  const last = kept.findIndex(([, weight]) => (missing -= weight) <= 0);
  return last < 0 ? kept : kept.slice(0, last + 1);
}

/** It writes over `logits`. `draw` is uniform in [0, 1). */
export function choose(
  logits: Float32Array,
  earlier: readonly number[],
  settings: GenerationSettings,
  draw: number,
): number {
  const penalty = settings.repetitionPenalty;
  for (const id of new Set(earlier)) logits[id]! *= logits[id]! < 0 ? penalty : 1 / penalty;
  const largest = logits.reduce((most, logit) => Math.max(most, logit));
  if (!Number.isFinite(largest)) {
    throw new FulgurError('ANOMALY', `generate: the model gave a logit of ${largest}. Its training may have diverged.`);
  }
  if (!settings.doSample) return logits.indexOf(largest);
  const kept = candidates(logits, largest, settings);
  let left = draw * kept.reduce((sum, [, weight]) => sum + weight, 0);
  return (kept.find(([, weight]) => (left -= weight) < 0) ?? kept[0]!)[0];
}
