#include "convert.h"

#include <cstring>

namespace fulgur {
namespace {

struct ArrayKind {
  const char* className;
  napi_typedarray_type type;
  std::size_t width;
};

constexpr ArrayKind kFloats{"Float32Array", napi_float32_array, 4}, kInts{"Int32Array", napi_int32_array, 4},
    kLongs{"BigInt64Array", napi_bigint64_array, 8}, kBytes{"Uint8Array", napi_uint8_array, 1};

ArrayKind arrayKindOf(Type type) {
  switch (type) {
    case Type::float32:
    case Type::complex64:
      return kFloats;
    case Type::int32:
      return kInts;
    case Type::int64:
      return kLongs;
    case Type::boolean:
    case Type::uint8:
      return kBytes;
    default:
      throw std::invalid_argument("JavaScript has no array for TensorFlow's type " + std::to_string(int(type)) + ".");
  }
}

napi_value copyOf(const Js& js, const ArrayKind& kind, const char* data, std::size_t bytes) {
  napi_value array;
  try {
    array = js.newTypedArray(kind.className, bytes / kind.width);
  } catch (const PendingException&) {
    js.get(napi_get_and_clear_last_exception);
    throw OutOfMemory("An array of " + std::to_string(bytes) + " bytes could not be made to read a tensor into.");
  }
  if (bytes > 0) std::memcpy(js.toTypedArray(array).data, data, bytes);
  return array;
}

}  // namespace

Value toValue(const Js& js, Type type, Shape shape, napi_value values) {
  const auto requireFit = [](bool fits) {
    if (!fits) throw std::invalid_argument("The values do not fit the tensor's shape and type.");
  };
  if (type == Type::string) {
    const auto strings = js.toVector(values, [&](napi_value item) {
      const TypedArray bytes = js.toTypedArray(item);
      return std::string(static_cast<const char*>(bytes.data), bytes.length);
    });
    requireFit(Index(strings.size()) == sizeOf(shape));
    return Value::ofStrings(std::move(shape), strings);
  }
  // tfjs gives an int64 as two int32.
  const ArrayKind kind = type == Type::int64 ? kInts : arrayKindOf(type);
  const TypedArray array = js.toTypedArray(values);
  const std::size_t bytes = array.length * kind.width;
  requireFit(array.type == kind.type && bytes == sizeOf(shape) * tf::TF_DataTypeSize(type));
  Value value = Value::uninitialized(type, std::move(shape));
  if (bytes > 0) std::memcpy(value.data, array.data, bytes);
  return value;
}

napi_value valuesOf(const Js& js, const Value& value) {
  if (value.type != Type::string) {
    const ArrayKind kind = arrayKindOf(value.type);
    const Value host = value.onHost();
    return copyOf(js, kind, host.data, host.bytes());
  }
  const tf::Owned<tf::Tensor> tensor = value.toHostTensor();
  const auto* first = static_cast<const tf::String*>(tf::TF_TensorData(tensor.get()));
  std::vector<const tf::String*> strings;
  for (Index index = 0; index < sizeOf(value.shape); index++) strings.push_back(first + index);
  return js.array(strings, [&](const tf::String* string) {
    return bytesOf(js, tf::TF_StringGetDataPointer(string), tf::TF_StringGetSize(string));
  });
}

napi_value bytesOf(const Js& js, const char* data, std::size_t length) { return copyOf(js, kBytes, data, length); }

Attribute toAttribute(const Js& js, napi_value given) {
  Attribute attribute;
  attribute.name = js.toString(js.field(given, "name"));
  attribute.kind = Attribute::Kind(js.toInt(js.field(given, "type")));
  const napi_value value = js.field(given, "value");
  attribute.isList = js.get<napi_valuetype>(napi_typeof, value) == napi_object;
  const auto read = [&](auto convert) {
    return attribute.isList ? js.toVector(value, convert) : std::vector{convert(value)};
  };
  if (attribute.kind == Attribute::kString) {
    attribute.text = js.toString(value);
  } else if (attribute.kind == Attribute::kFloat) {
    attribute.floats = read([&](napi_value item) { return float(js.toNumber(item)); });
  } else if (attribute.kind == Attribute::kBool) {
    attribute.ints = read([&](napi_value item) { return Index(js.toBool(item)); });
  } else {
    attribute.ints = read([&](napi_value item) { return js.toInt(item); });
  }
  return attribute;
}

}  // namespace fulgur
