// The types of a TensorFlow op's outputs, from its definition. TensorFlow's shape functions give only their shapes.
import protobuf from 'protobufjs';
import type { Addon, OpAttr } from '../backend/binding.js';

// Field numbers follow tensorflow/core/framework/{op_def,attr_value}.proto.
const SCHEMA = `
  syntax = "proto3";
  message Op { repeated Argument inputs = 2; repeated Argument outputs = 3; repeated Attr attrs = 4; }
  message Argument { int32 type = 3; string typeAttr = 4; string numberAttr = 5; string typeListAttr = 6; }
  message Attr { string name = 1; Value defaultValue = 3; Value allowedValues = 7; }
  message Value { List list = 1; int32 type = 6; }
  message List { repeated int32 types = 6; }
`;

/** A field that is not set is 0 or ''. */
interface Argument {
  type: number;
  typeAttr: string;
  numberAttr: string;
  typeListAttr: string;
}

interface Definition {
  inputs: Argument[];
  outputs: Argument[];
  attrs: { name: string; defaultValue: { type: number } | null; allowedValues: { list: { types: number[] } } | null }[];
}

let schema: protobuf.Type | undefined;
const definitions = new Map<string, Definition>();

function definitionOf(addon: Addon, op: string): Definition {
  let definition = definitions.get(op);
  if (!definition) {
    schema ??= protobuf.parse(SCHEMA).root.lookupType('Op');
    definitions.set(op, (definition = schema.decode(addon.opDefinition(op)) as unknown as Definition));
  }
  return definition;
}

/** Undefined if the op does not take inputs of these types. */
export function outputTypes(
  addon: Addon,
  op: string,
  attrs: readonly OpAttr[],
  inputTypes: readonly number[],
): number[] | undefined {
  const definition = definitionOf(addon, op);
  const stated = (name: string) => attrs.find((attr) => attr.name === name)?.value as number | undefined;
  const countOf = ({ numberAttr, typeListAttr }: Argument) =>
    numberAttr ? stated(numberAttr) : typeListAttr ? undefined : 1;

  // As when the op runs, an input's type overrules what is stated.
  const types = new Map<string, number>();
  let position = 0;
  for (const argument of definition.inputs) {
    const { typeAttr } = argument;
    const end = position + (countOf(argument) ?? Infinity);
    if (end > inputTypes.length) return undefined;
    for (; position < end; position++) {
      const type = inputTypes[position]!;
      if (typeAttr && !types.has(typeAttr)) types.set(typeAttr, type);
      if (type !== (typeAttr ? types.get(typeAttr) : argument.type)) return undefined;
    }
  }
  if (position < inputTypes.length) return undefined;
  for (const { name, allowedValues } of definition.attrs) {
    if (types.has(name) && allowedValues?.list.types.includes(types.get(name)!) === false) return undefined;
  }

  const outputs: number[] = [];
  for (const argument of definition.outputs) {
    const { typeAttr } = argument;
    const type = typeAttr
      ? (types.get(typeAttr) ??
        stated(typeAttr) ??
        definition.attrs.find(({ name }) => name === typeAttr)?.defaultValue?.type)
      : argument.type;
    const count = countOf(argument);
    if (!type || count === undefined) return undefined;
    for (let copy = 0; copy < count; copy++) outputs.push(type);
  }
  return outputs;
}
