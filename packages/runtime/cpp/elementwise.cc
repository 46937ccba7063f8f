// Runs a whole formula over its inputs in one pass: a piece at a time, so that what lies between stays in the cache.
#include "functions.h"
#include "op.h"
#include "threads.h"

namespace fulgur {
namespace {

// In the order of OPERATIONS in src/own/elementwise.ts.
enum class Operation {
  add,
  sub,
  mul,
  div,
  maximum,
  minimum,
  whereActive,
  neg,
  abs,
  sqrt,
  copy,
  relu,
  exp,
  sigmoid,
  tanh,
  normalCdf,
  float16,
  bfloat16
};

// Values are numbered: the inputs, then each instruction's result.
struct Instruction {
  Operation operation;
  std::int32_t a, b;
  // The output that it makes, or -1.
  std::int32_t output;
};

void apply(Operation operation, const float* first, const float* second, float* result, Index count) {
  const auto unary = [=](auto f) { forLanes(count, [=](auto at) { at.set(result, f(at(first))); }); };
  const auto binary = [=](auto f) { forLanes(count, [=](auto at) { at.set(result, f(at(first), at(second))); }); };
  // clang-format off
  switch (operation) {
    case Operation::add: return binary([](Vec a, Vec b) { return a + b; });
    case Operation::sub: return binary([](Vec a, Vec b) { return a - b; });
    case Operation::mul: return binary([](Vec a, Vec b) { return a * b; });
    case Operation::div: return binary([](Vec a, Vec b) { return a / b; });
    case Operation::maximum: return binary([](Vec a, Vec b) { return maximum(a, b); });
    case Operation::minimum: return binary([](Vec a, Vec b) { return minimum(a, b); });
    case Operation::whereActive: return binary([](Vec a, Vec b) { return whereActive(a, b); });
    case Operation::neg: return unary([](Vec a) { return -a; });
    case Operation::abs: return unary([](Vec a) { return absolute(a); });
    case Operation::sqrt: return unary([](Vec a) { return squareRoot(a); });
    case Operation::copy: return unary([](Vec a) { return a; });
    case Operation::relu: return unary([](Vec a) { return relu(a); });
    case Operation::exp: return unary([](Vec a) { return exponential(a); });
    case Operation::sigmoid: return unary([](Vec a) { return sigmoid(a); });
    case Operation::tanh: return unary([](Vec a) { return hyperbolicTangent(a); });
    case Operation::normalCdf: return unary([](Vec a) { return normalCdf(a); });
    case Operation::float16: return unary([](Vec a) { return roundToFloat16(a); });
    case Operation::bfloat16: return unary([](Vec a) { return roundToBfloat16(a); });
  }
  // clang-format on
  require(false);
}

// An input that is broadcast along leading and trailing axes only: position i reads data[i / repeats % size].
struct Source {
  const float* data;
  Index size, repeats;

  static Source of(const Input& input, const Shape& shape) {
    require(input.rank() <= Index(shape.size()));
    Index repeats = 1, covered = 1;
    for (Index axis = 1; axis <= input.rank() && covered < input.size; axis++) {
      const Index length = shape.end()[-axis];
      const bool isTrailing = covered == 1 && input[-axis] == 1;
      require(isTrailing || input[-axis] == length);
      (isTrailing ? repeats : covered) *= length;
    }
    return {input.data, input.size, repeats};
  }

  // The values at `count` positions, put into `buffer` unless they lie side by side already.
  const float* read(Index first, Index count, float* buffer) const {
    Index item = first / repeats % size;
    if (repeats == 1 && item + count <= size) return data + item;
    for (Index done = 0, run; done < count; done += run) {
      if (repeats == 1) {
        copyFloats(data + item, buffer + done, run = std::min(size - item, count - done));
        item = 0;
      } else {
        fillFloats(buffer + done, run = std::min(done ? repeats : repeats - first % repeats, count - done), data[item]);
        if (++item == size) item = 0;
      }
    }
    return buffer;
  }
};

// Options: the input that has the outputs' shape, then four numbers per instruction.
void elementwise(Call& call) {
  std::vector<Input> inputs;
  while (call.hasInputsLeft()) inputs.push_back(call.input());
  const auto& options = call.allOptions();
  const Input& whole = inputs.at(options.at(0));
  std::vector<Source> sources;
  for (const Input& input : inputs) sources.push_back(Source::of(input, whole.shape));
  std::vector<float*> outputs;
  while (call.hasOutputsLeft()) outputs.push_back(call.output(whole.shape));
  std::vector<Instruction> program;
  for (size_t at = 1; at + 3 < options.size(); at += 4) {
    const Instruction next{Operation(options[at]), options[at + 1], options[at + 2], options[at + 3]};
    const size_t known = sources.size() + program.size();
    require(size_t(next.a) < known && size_t(next.b) < known && next.output < Index(outputs.size()));
    program.push_back(next);
  }

  constexpr Index kBufferSize = 6144;
  const Index valueCount = sources.size() + program.size(), piece = kBufferSize / valueCount / kLanes * kLanes;
  require(piece > 0);
  forRanges(divideUp(whole.size, piece), piece * divideUp(program.size(), 2), [&](Index begin, Index end) {
    alignas(64) float buffers[kBufferSize];
    const float* values[kBufferSize / kLanes];
    for (Index first = begin * piece; first < std::min(end * piece, whole.size); first += piece) {
      const Index count = std::min(piece, whole.size - first);
      Index value = 0;
      for (const Source& source : sources) {
        float* buffer = buffers + value * piece;
        if (source.size == whole.size) {
          values[value] = source.data + first;
        } else if (source.size > 1) {
          values[value] = source.read(first, count, buffer);
        } else if (first == begin * piece) {
          fillFloats(buffer, count, *source.data);
          values[value] = buffer;
        }
        value++;
      }
      for (const auto [operation, a, b, output] : program) {
        float* result = output < 0 ? buffers + value * piece : outputs[output] + first;
        apply(operation, values[a], values[b], result, count);
        values[value++] = result;
      }
    }
  });
}

const Op<elementwise> elementwiseOp("FulgurElementwise");

}  // namespace
}  // namespace fulgur
