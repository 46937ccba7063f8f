// A program as the numbers that cpp/binding/program.cc reads. A list whose length is not known there follows its count.
// An instruction names its step by its place in a list that each run brings.
import type { Program } from './passes.js';
import { ACCESS } from './trace.js';

export function encode({ instructions, firstCommit, slotCount, access, wanted }: Program): Int32Array {
  const code: number[] = [];
  const write = (numbers: readonly number[]): void => {
    for (let index = 0; index < numbers.length; index++) code.push(numbers[index]!);
  };
  code.push(slotCount);
  for (const allowed of [ACCESS.consume, ACCESS.replace]) {
    const slots = [...access.keys()].filter((slot) => access[slot] === allowed);
    code.push(slots.length);
    write(slots);
  }
  code.push(wanted.length);
  write(wanted);
  code.push(firstCommit);
  for (const { place, inputs, outputs, donors, freed } of instructions) {
    code.push(place);
    write(inputs);
    write(outputs);
    write(donors);
    code.push(freed.length);
    write(freed);
  }
  return new Int32Array(code);
}
