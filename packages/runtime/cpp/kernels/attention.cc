// Scaled dot-product attention, one head at a time, so that a head's scores stay in the cache between its products.
#include "functions.h"
#include "product.h"
#include "threads.h"

namespace fulgur {
namespace {

// The first inputs of both ops: query, key, value, dropout?, scale. The option says whether attention is causal.
struct Heads {
  explicit Heads(Call& call)
      : query(call.input()), key(call.input()), value(call.input()), isCausal(call.options<1>()[0]) {
    queries = query[-2], keys = key[-2], depth = query[-1], width = value[-1];
    count = query.size / (queries * depth);
    require(key.size == count * keys * depth && value.size == count * keys * width);
    dropout = call.optionalInput(count * queries * keys);
    scale = call.scalar();
  }

  // Queries go in bands, and a causal band leaves out the keys that none of its queries sees.
  template <class Body>
  void forBands(Body body) const {
    constexpr Index kBand = 48;
    for (Index first = 0, rows; first < queries; first += rows) {
      rows = queries - first < 2 * kBand ? queries - first : kBand;
      body(first, rows, keysSeenBy(first + rows - 1));
    }
  }

  Index keysSeenBy(Index row) const { return isCausal ? std::min(row + 1, keys) : keys; }
  Index cost() const { return queries * keys * divideUp(depth + width, kLanes); }

  Shape shapeWith(Index last) const {
    Shape shape = query.shape;
    shape.back() = last;
    return shape;
  }

  const Input query, key, value;
  const bool isCausal;
  Index count, queries, keys, depth, width;
  const float* dropout;
  float scale;
};

// `weights` itself, or `buffer` holding them after dropout.
const float* dropped(const float* weights, const float* dropout, float* buffer, Index size) {
  if (!dropout) return weights;
  forLanes(size, [=](auto at) { at.set(buffer, at(weights) * at(dropout)); });
  return buffer;
}

// The row of a bias, broadcast to the scores' shape, that goes with a row of the scores.
const float* biasRow(const Input& bias, const Input& query, Index row) {
  Index offset = 0, stride = bias[-1];
  for (Index axis = -2; axis >= -bias.rank(); row /= query[axis], stride *= bias[axis], axis--) {
    if (bias[axis] > 1) offset += row % query[axis] * stride;
  }
  return bias.data + offset;
}

// A further input: a bias? for the scores. Outputs: the result, and the weights before dropout.
void attention(Call& call) {
  const Heads h(call);
  const Input bias = call.optionalInput();
  require(!bias.data || (bias[-1] == h.keys && bias.rank() <= h.query.rank()));
  for (Index axis = -bias.rank(); axis < -1; axis++) require(bias[axis] == 1 || bias[axis] == h.query[axis]);
  float *results = call.output(h.shapeWith(h.width)), *allWeights = call.output(h.shapeWith(h.keys));
  if (call.onlyShapes()) return;
  forRanges(h.count, h.cost(), [&](Index begin, Index end) {
    const Scratch buffer(h.dropout ? h.queries * h.keys : 0);
    for (Index head = begin; head < end; head++) {
      const Matrix key = rowMajor(h.key.data + head * h.keys * h.depth, h.depth);
      const Matrix value = rowMajor(h.value.data + head * h.keys * h.width, h.width);
      h.forBands([&](Index first, Index rows, Index keys) {
        const Index top = head * h.queries + first;
        float* weights = allWeights + top * h.keys;
        const Matrix query = rowMajor(h.query.data + top * h.depth, h.depth);
        multiplyHere({rows, keys, h.depth, query, key.transposed(), weights, h.keys});
        for (Index row = 0; row < rows; row++) {
          float* scores = weights + row * h.keys;
          const Index seen = h.keysSeenBy(first + row);
          if (bias.data) {
            const float *added = biasRow(bias, h.query, top + row), scale = h.scale;
            forLanes(seen, [=](auto at) { at.set(scores, at(scores) * scale + at(added)); });
          }
          softmaxOfRow(scores, scores, seen, bias.data ? 1 : h.scale);
          fillFloats(scores + seen, h.keys - seen, 0);
        }
        const float* kept = dropped(weights, h.dropout ? h.dropout + top * h.keys : nullptr, buffer, rows * h.keys);
        multiplyHere({rows, h.width, keys, rowMajor(kept, h.keys), value, results + top * h.width, h.width});
      });
    }
  });
}

// Further inputs: the weights, dy. Outputs: the gradients of the query, the key and the value.
void attentionGrad(Call& call) {
  const Heads h(call);
  const float *allWeights = call.input(h.count * h.queries * h.keys),
              *allDy = call.input(h.count * h.queries * h.width);
  float *dQuery = call.output(h.query.shape), *dKeys = call.output(h.key.shape), *dValues = call.output(h.value.shape);
  if (call.onlyShapes()) return;
  forRanges(h.count, 2 * h.cost(), [&](Index begin, Index end) {
    const Scratch buffer(h.queries * h.keys);
    for (Index head = begin; head < end; head++) {
      const Matrix key = rowMajor(h.key.data + head * h.keys * h.depth, h.depth);
      const Matrix value = rowMajor(h.value.data + head * h.keys * h.width, h.width);
      float *dKey = dKeys + head * h.keys * h.depth, *dValue = dValues + head * h.keys * h.width;
      fillFloats(dKey, h.keys * h.depth, 0);
      fillFloats(dValue, h.keys * h.width, 0);
      h.forBands([&](Index first, Index rows, Index keys) {
        const Index top = head * h.queries + first;
        const float *weights = allWeights + top * h.keys, *dropout = h.dropout ? h.dropout + top * h.keys : nullptr;
        const Matrix dy = rowMajor(allDy + top * h.width, h.width), dScores = rowMajor(buffer, h.keys);
        const auto addPerKey = [&](const Matrix& perScore, const Matrix& perQuery, float* sums, Index width) {
          Product product{keys, width, rows, perScore.transposed(), perQuery, sums, width};
          product.accumulate = true;
          multiplyHere(product);
        };
        addPerKey(rowMajor(dropped(weights, dropout, buffer, rows * h.keys), h.keys), dy, dValue, h.width);
        multiplyHere({rows, keys, h.width, dy, value.transposed(), buffer, h.keys});
        for (Index start = 0; start < rows * h.keys; start += h.keys) {
          float* slopes = buffer + start;
          const float *weight = weights + start, scale = h.scale;
          if (dropout) dropped(slopes, dropout + start, slopes, keys);
          const float mean = sumOver(keys, [=](auto at) { return at(slopes) * at(weight); });
          forLanes(keys, [=](auto at) { at.set(slopes, (at(slopes) - mean) * at(weight) * scale); });
        }
        multiplyHere({rows, h.depth, keys, dScores, key, dQuery + top * h.depth, h.depth});
        addPerKey(dScores, rowMajor(h.query.data + top * h.depth, h.depth), dKey, h.depth);
      });
    }
  });
}

const Registered<attention> attentionKernel("Attention");
const Registered<attentionGrad> attentionGradKernel("AttentionGrad");

}  // namespace
}  // namespace fulgur
