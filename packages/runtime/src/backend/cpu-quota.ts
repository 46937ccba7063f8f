// The limit that `docker run --cpus` or Kubernetes sets. Node 20's `availableParallelism` does not know of it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

function textOf(...parts: string[]): string {
  try {
    return readFileSync(join(...parts), 'utf8');
  } catch {
    return '';
  }
}

/** In CPUs: the tightest limit of the process's control group and those above it, or `Infinity`. */
export function cpuQuota(root = '/'): number {
  const quotas = [...textOf(root, 'proc/self/cgroup').matchAll(/^\d+:(|(?:.*,)?cpu(?:,[^:]*)?):(.*)$/gm)].flatMap(
    ([, controllers, path]) => {
      // A container sees its own group as the top, whatever its path is outside.
      const top = join(root, 'sys/fs/cgroup', controllers ? 'cpu' : '');
      return path!.split('/').map((_, depth, parts) => {
        const group = join(top, ...parts.slice(0, depth + 1));
        const [quota, period] = controllers
          ? [textOf(group, 'cpu.cfs_quota_us'), textOf(group, 'cpu.cfs_period_us')]
          : textOf(group, 'cpu.max').split(' ');
        return Number(quota) / Number(period);
      });
    },
  );
  // No limit is 'max' in version 2 of control groups, and -1 in version 1.
  return Math.min(...quotas.filter((quota) => quota > 0));
}
