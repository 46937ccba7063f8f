// A program as the numbers that cpp/binding/program.cc reads. A list whose length is not known there follows its count.
import type { Call, Program } from './passes.js';

/** What is kept of a program, to run it again. */
export interface Plan {
  readonly code: Int32Array;
  /** Per instruction, the kernel call that it belongs to. */
  readonly calls: readonly Call[];
}

export function encode({ instructions, firstCommit, sizes, access, wanted }: Program): Plan {
  const code: number[] = [];
  const write = (numbers: readonly number[]): void => {
    for (let index = 0; index < numbers.length; index++) code.push(numbers[index]!);
  };
  code.push(sizes.length, access.length);
  write(access);
  code.push(wanted.length);
  write(wanted);
  code.push(firstCommit);
  for (const { step, inputs, outputs, donors, freed } of instructions) {
    code.push(step.id);
    write(inputs);
    write(outputs);
    write(donors);
    code.push(freed.length);
    write(freed);
  }
  return { code: new Int32Array(code), calls: instructions.map(({ call }) => call) };
}
