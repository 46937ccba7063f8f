// Runs a whole formula over its inputs in one pass: a piece at a time, so that what lies between stays in the cache.
#include "call.h"
#include "functions.h"
#include "threads.h"

namespace fulgur {
namespace {

using Loop = void (*)(const float* first, const float* second, float* result, Index count);

template <Vec (*Function)(Vec)>
void unary(const float* x, const float*, float* result, Index count) {
  forLanes(count, [=](auto at) { at.set(result, Function(at(x))); });
}

template <Vec (*Function)(Vec, Vec)>
void binary(const float* a, const float* b, float* result, Index count) {
  forLanes(count, [=](auto at) { at.set(result, Function(at(a), at(b))); });
}

inline Vec plus(Vec a, Vec b) { return a + b; }
inline Vec minus(Vec a, Vec b) { return a - b; }
inline Vec times(Vec a, Vec b) { return a * b; }
inline Vec over(Vec a, Vec b) { return a / b; }
inline Vec negated(Vec x) { return -x; }
inline Vec itself(Vec x) { return x; }

// An instruction names its loop by its place here, which src/ops/support/expressions.ts asks for by name.
const std::vector<Loop> kLoops = [] {
  const std::pair<std::string, Loop> named[] = {
      {"add", binary<plus>},
      {"sub", binary<minus>},
      {"mul", binary<times>},
      {"div", binary<over>},
      {"maximum", binary<maximum>},
      {"minimum", binary<minimum>},
      {"whereActive", binary<whereActive>},
      {"neg", unary<negated>},
      {"abs", unary<absolute>},
      {"sqrt", unary<squareRoot>},
      {"copy", unary<itself>},
      {"relu", unary<relu>},
      {"exp", unary<exponential>},
      {"sigmoid", unary<sigmoid>},
      {"tanh", unary<hyperbolicTangent>},
      {"normalCdf", unary<normalCdf>},
      {"float16", unary<roundToFloat16>},
      {"bfloat16", unary<roundToBfloat16>},
  };
  std::vector<Loop> loops;
  for (const auto& [name, loop] : named) {
    shareFact("Elementwise." + name, loops.size());
    loops.push_back(loop);
  }
  return loops;
}();

// Values are numbered: the inputs, then each instruction's result.
struct Instruction {
  Loop loop;
  Index a, b;
  // The output that it makes, if any.
  float* output;
  // The output has the memory of an input that a later instruction reads, so it is written at the piece's end.
  bool waits = false;
};

void delayOverwrites(std::vector<Instruction>& program, const std::vector<Input>& inputs) {
  for (auto writer = program.begin(); writer != program.end(); ++writer) {
    const auto isOverwritten = [&](Index value) {
      return value < Index(inputs.size()) && inputs[value].data == writer->output;
    };
    writer->waits = std::any_of(writer + 1, program.end(), [&](const Instruction& reader) {
      return isOverwritten(reader.a) || isOverwritten(reader.b);
    });
  }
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
    const Index a = options[at + 1], b = options[at + 2], output = options[at + 3];
    const size_t known = sources.size() + program.size();
    require(size_t(a) < known && size_t(b) < known && output < Index(outputs.size()));
    program.push_back({kLoops.at(options[at]), a, b, output < 0 ? nullptr : outputs[output]});
  }

  constexpr Index kBufferSize = 6144;
  const Index valueCount = sources.size() + program.size(), piece = kBufferSize / valueCount / kLanes * kLanes;
  require(piece > 0);
  if (call.onlyShapes()) return;
  delayOverwrites(program, inputs);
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
      for (const auto [loop, a, b, output, waits] : program) {
        float* result = output && !waits ? output + first : buffers + value * piece;
        loop(values[a], values[b], result, count);
        values[value++] = result;
      }
      value = sources.size();
      for (const Instruction& done : program) {
        if (done.waits) copyFloats(values[value], done.output + first, count);
        value++;
      }
    }
  });
}

const Registered<elementwise> elementwiseKernel("Elementwise", kOverwrites);

}  // namespace
}  // namespace fulgur
