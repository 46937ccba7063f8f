#include "op.h"

#include <optional>
#include <stdexcept>

namespace fulgur {
namespace {

struct Status {
  TF_Status* const raw = TF_NewStatus();
  ~Status() { TF_DeleteStatus(raw); }
};

void check(TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) throw std::runtime_error(TF_Message(status));
}

// TensorFlow has checked the attributes against the op's definition by now.
void* readSettings(TF_OpKernelConstruction* node) {
  const Status status;
  auto* settings = new Settings;
  std::int32_t count = 0, unused;
  TF_OpKernelConstruction_GetAttrInt32(node, "omitted", &settings->omitted, status.raw);
  TF_OpKernelConstruction_GetAttrInt32(node, "Alarms", &settings->alarms, status.raw);
  TF_OpKernelConstruction_GetAttrSize(node, "options", &count, &unused, status.raw);
  settings->options.resize(std::max(count, 0));
  if (count > 0) TF_OpKernelConstruction_GetAttrInt32List(node, "options", settings->options.data(), count, status.raw);
  return settings;
}

}  // namespace

Index sizeOf(const Shape& shape) {
  Index size = 1;
  for (const Index length : shape) size *= length;
  return size;
}

void require(bool condition) {
  if (!condition) throw std::invalid_argument("These shapes do not fit each other.");
}

Call::Call(const Settings& settings, TF_OpKernelContext* context, TF_Status* status)
    : settings_(settings), context_(context), status_(status) {
  inputs_.reserve(TF_NumInputs(context));
  outputs_.reserve(TF_NumOutputs(context));
  if (settings.alarms == 0) return;
  alarm_ = static_cast<bool*>(allocate(TF_NumOutputs(context) - 1, TF_BOOL, {}));
  *alarm_ = false;
}

Input Call::take(TF_DataType type) {
  const int position = position_++;
  if (position < 31 && (settings_.omitted >> position & 1)) return {};
  TF_Tensor* tensor = nullptr;
  TF_GetInput(context_, nextInput_++, &tensor, status_);
  check(status_);
  inputs_.emplace_back(tensor);
  Shape shape(TF_NumDims(tensor));
  for (size_t axis = 0; axis < shape.size(); axis++) shape[axis] = TF_Dim(tensor, axis);
  const Index size = sizeOf(shape);
  require(TF_TensorType(tensor) == type && size > 0);
  return {static_cast<const float*>(TF_TensorData(tensor)), std::move(shape), size};
}

Input Call::optionalInput() { return take(TF_FLOAT); }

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
  const Input taken = take(TF_INT32);
  require(taken.size == size);
  return reinterpret_cast<const std::int32_t*>(taken.data);
}

void* Call::allocate(int index, TF_DataType type, const Shape& shape) {
  const size_t bytes = sizeOf(shape) * TF_DataTypeSize(type);
  TF_Tensor* tensor = TF_AllocateOutput(context_, index, type, shape.data(), shape.size(), bytes, status_);
  check(status_);
  outputs_.emplace_back(tensor);
  return TF_TensorData(tensor);
}

float* Call::output(const Shape& shape) {
  require(hasOutputsLeft());
  return static_cast<float*>(allocate(nextOutput_++, TF_FLOAT, shape));
}

std::string Call::describeInputs() const {
  std::string text;
  for (const OwnedTensor& tensor : inputs_) {
    text += " [";
    for (int axis = 0; axis < TF_NumDims(tensor.get()); axis++) {
      text += (axis > 0 ? ", " : "") + std::to_string(TF_Dim(tensor.get(), axis));
    }
    text += "]";
  }
  return text;
}

void Call::refuse(const char* reason) {
  if (!alarm_) throw std::invalid_argument(reason);
  *alarm_ = true;
}

Scratch::Scratch(Index size) {
  size = std::max<Index>(size, 1);
  tensor_.reset(TF_AllocateTensor(TF_FLOAT, &size, 1, size * sizeof(float)));
  data_ = tensor_ ? static_cast<float*>(TF_TensorData(tensor_.get())) : nullptr;
  if (!data_) throw std::runtime_error("Out of memory for " + std::to_string(size) + " floats.");
}

void runOp(const char* name, void (*op)(Call&), void* settings, TF_OpKernelContext* context) {
  const Status status;
  std::optional<Call> call;
  try {
    op(call.emplace(*static_cast<const Settings*>(settings), context, status.raw));
    require(!call->hasOutputsLeft());
  } catch (const std::exception& error) {
    const std::string given = call ? ", given" + call->describeInputs() : "";
    TF_SetStatus(status.raw, TF_INVALID_ARGUMENT, (name + given + ": " + error.what()).c_str());
    TF_OpKernelContext_Failure(context, status.raw);
  }
}

void registerOp(const char* name, void (*compute)(void*, TF_OpKernelContext*)) {
  const Status status;
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddInput(op, "floats: Floats * float");
  TF_OpDefinitionBuilderAddInput(op, "ints: Ints * int32");
  TF_OpDefinitionBuilderAddOutput(op, "results: Results * float");
  TF_OpDefinitionBuilderAddOutput(op, "alarms: Alarms * bool");
  for (const char* attribute : {"Floats: int >= 1", "Ints: int >= 0 = 0", "Results: int >= 1 = 1",
                                "Alarms: int >= 0 = 0", "omitted: int = 0", "options: list(int) = []"}) {
    TF_OpDefinitionBuilderAddAttr(op, attribute);
  }
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, TF_ShapeInferenceContextSetUnknownShape);
  TF_RegisterOpDefinition(op, status.raw);
  const auto destroy = [](void* settings) { delete static_cast<Settings*>(settings); };
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", readSettings, compute, destroy), status.raw);
}

}  // namespace fulgur
