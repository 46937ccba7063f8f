// What an op sees of TensorFlow. All ops have one signature: float inputs, then int32 inputs, a list of whole numbers
// as options, and float outputs. src/own/ops.ts is the other side of it.
#pragma once
#include <array>
#include <memory>
#include <string>
#include <vector>

#include "tensorflow.h"
#include "vector.h"

namespace fulgur {

using Shape = std::vector<Index>;

Index sizeOf(const Shape& shape);

// Fails the op unless its inputs fit each other.
void require(bool condition);

// An optional input that was left out has no data.
struct Input {
  const float* data = nullptr;
  Shape shape;
  Index size = 0;

  Index rank() const { return shape.size(); }
  // A negative axis counts from the end.
  Index operator[](Index axis) const { return shape.at(axis < 0 ? axis + rank() : axis); }
};

struct TensorDeleter {
  void operator()(TF_Tensor* tensor) const { TF_DeleteTensor(tensor); }
};
using OwnedTensor = std::unique_ptr<TF_Tensor, TensorDeleter>;

// A node's attributes.
struct Settings {
  // Bit i is set if the input at position i was left out.
  std::int32_t omitted = 0;
  std::int32_t alarms = 0;
  std::vector<std::int32_t> options;
};

// One run of an op. Inputs are taken, and outputs made, in order.
class Call {
 public:
  Call(const Settings& settings, TF_OpKernelContext* context, TF_Status* status);

  template <int Count>
  std::array<Index, Count> options() const {
    std::array<Index, Count> values;
    for (int index = 0; index < Count; index++) values[index] = settings_.options.at(index);
    return values;
  }
  const std::vector<std::int32_t>& allOptions() const { return settings_.options; }

  bool hasInputsLeft() const { return nextInput_ < TF_NumInputs(context_); }
  bool hasOutputsLeft() const { return nextOutput_ < TF_NumOutputs(context_) - settings_.alarms; }

  // No input is empty: TensorFlow's own ops serve those.
  Input input();
  Input optionalInput();
  const float* input(Index size);
  const float* optionalInput(Index size);
  const std::int32_t* intInput(Index size);
  float scalar() { return *input(1); }

  float* output(const Shape& shape);

  // The shapes of the inputs taken so far, for an error message.
  std::string describeInputs() const;

  // Rejects an input's values. That fails an eager op. A graph must not fail, so there it raises the alarm, and the
  // op goes on to give outputs that nobody reads.
  void refuse(const char* reason);

 private:
  Input take(TF_DataType type);
  void* allocate(int index, TF_DataType type, const Shape& shape);

  const Settings& settings_;
  TF_OpKernelContext* const context_;
  TF_Status* const status_;
  std::vector<OwnedTensor> inputs_, outputs_;
  int position_ = 0, nextInput_ = 0, nextOutput_ = 0;
  bool* alarm_ = nullptr;
};

// Uninitialized floats from TensorFlow's allocator, which keeps its pages between steps.
class Scratch {
 public:
  explicit Scratch(Index size);
  operator float*() const { return data_; }

 private:
  OwnedTensor tensor_;
  float* data_;
};

void registerOp(const char* name, void (*compute)(void*, TF_OpKernelContext*));
void runOp(const char* name, void (*op)(Call&), void* settings, TF_OpKernelContext* context);

// A static one adds the op to TensorFlow as the library loads.
template <void (*Function)(Call&)>
struct Op {
  explicit Op(const char* givenName) {
    static const char* const name = givenName;
    registerOp(name, [](void* settings, TF_OpKernelContext* context) { runOp(name, Function, settings, context); });
  }
};

}  // namespace fulgur
