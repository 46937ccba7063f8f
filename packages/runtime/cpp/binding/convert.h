// Tensors' values and ops' attributes, on their way between JavaScript and the binding.
#pragma once

#include "js.h"
#include "operation.h"

namespace fulgur {

// `values` is a typed array, or for strings an array of bytes each. It is copied.
Value toValue(const Js& js, Type type, Shape shape, napi_value values);

napi_value valuesOf(const Js& js, const Value& value);

napi_value bytesOf(const Js& js, const char* data, std::size_t length);

Attribute toAttribute(const Js& js, napi_value attribute);

}  // namespace fulgur
