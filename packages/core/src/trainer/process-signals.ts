// SIGINT and SIGTERM belong to the process: one of them stops every run, and the process ends when the last has saved.
import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { constants } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
export type StopSignal = (typeof SIGNALS)[number];

/** A terminal sends Ctrl-C to npm and to us, and npm passes its own on: one key press, two signals. */
const ECHO_MS = 200;

/** A run, as the process sees it. */
export interface Guest {
  readonly handlesSignals: boolean;
  stop(signal: StopSignal): void;
}

const guests = new Set<Guest>();
const enclosing = new AsyncLocalStorage<Guest>();
let listening = false;
let ending: StopSignal | undefined;
/** Undefined until this process gets a signal itself: `ending` may be another rank's. */
let echoUntil: number | undefined;
let deadlock: Promise<unknown> | undefined;

const exitBy = (signal: StopSignal): never => process.exit(128 + constants.signals[signal]);

function listen(wanted: boolean): void {
  if (wanted !== listening) for (const signal of SIGNALS) process[wanted ? 'on' : 'off'](signal, onSignal);
  listening = wanted;
}

function listenIfAsked(): void {
  if (!ending) listen([...guests].some(({ handlesSignals }) => handlesSignals));
}

function onSignal(signal: StopSignal): void {
  if (echoUntil !== undefined) {
    if (performance.now() >= echoUntil) exitBy(signal);
    return;
  }
  const echoMs = signal === 'SIGINT' && process.stdin.isTTY ? ECHO_MS : 0;
  echoUntil = performance.now() + echoMs;
  endProcess(signal);
  // With no listener the system ends the process, even in the middle of a long op. Others' listeners would prevent that.
  if (SIGNALS.every((each) => process.listenerCount(each) === 1)) setTimeout(() => listen(false), echoMs).unref();
}

/** Stops every run, even one that leaves signals to the host, since it would otherwise end unsaved. */
export function endProcess(signal: StopSignal): void {
  if (ending) return;
  ending = signal;
  for (const guest of guests) guest.stop(signal);
}

/** Node reads signals when its loop polls, and forgets those whose listener has gone. One turn may skip the poll. */
export async function hearPendingSignals(): Promise<void> {
  await nextTurn();
  await nextTurn();
}

/** After a signal it does not settle, since the script would go on, or crash on the rejection, while others save. */
export async function runAsGuest<T>(guest: Guest, work: () => Promise<T>): Promise<T> {
  const outer = enclosing.getStore();
  guests.add(guest);
  listenIfAsked();
  if (ending) guest.stop(ending);
  try {
    return await enclosing.run(guest, work);
  } finally {
    guests.delete(guest);
    listenIfAsked();
    if (ending && guests.size === 0) exitBy(ending);
    // But another run may be waiting for this one: the one that started it, or any if the process has gone idle.
    if (ending && !(outer && guests.has(outer)))
      await (deadlock ??= once(process, 'beforeExit').then(() => (deadlock = undefined)));
  }
}
