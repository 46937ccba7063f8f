#include "call.h"

#include <stdexcept>

// Never destroyed: another thread may be in a kernel while the process exits.
fulgur::Library* fulgurLibrary() {
  static auto* const library = new fulgur::Library;
  return library;
}

namespace fulgur {

void require(bool condition) {
  if (!condition) throw std::invalid_argument("These shapes do not fit each other.");
}

Input Call::take(bool isInt) {
  require(hasInputsLeft());
  const Argument& argument = invocation_.arguments[nextInput_++];
  if (!argument.shape) return {};
  const Index size = sizeOf(*argument.shape);
  require(argument.isInt == isInt && size > 0);
  return {static_cast<const float*>(argument.data), *argument.shape, size};
}

Input Call::optionalInput() { return take(false); }

Input Call::input() {
  Input taken = optionalInput();
  require(taken.data);
  return taken;
}

const float* Call::optionalInput(Index size) {
  const Input taken = optionalInput();
  require(!taken.data || taken.size == size);
  return taken.data;
}

const float* Call::input(Index size) {
  const float* data = optionalInput(size);
  require(data);
  return data;
}

const std::int32_t* Call::intInput(Index size) {
  const Input taken = take(true);
  require(taken.size == size);
  return reinterpret_cast<const std::int32_t*>(taken.data);
}

float Call::scalar() {
  const float* value = input(1);
  return onlyShapes() ? 0 : *value;
}

float* Call::output(const Shape& shape) {
  require(hasOutputsLeft());
  return invocation_.results.make(nextOutput_++, shape);
}

Index shareFact(const std::string& name, Index value) {
  fulgurLibrary()->facts.emplace_back(name, value);
  return value;
}

}  // namespace fulgur
