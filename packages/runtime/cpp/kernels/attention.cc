// Scaled dot-product attention, a band of one head's queries at a time, so that scores stay in the cache between
// products. The backward pass computes a long sequence's weights again, so memory grows only with its length.
#include <optional>

#include "dropout.h"
#include "functions.h"
#include "product.h"
#include "threads.h"

namespace fulgur {
namespace {

constexpr Index kBand = 48;
// Up to this many keys, keeping the weights costs less than computing them again.
constexpr Index kMostKeptKeys = 256;
constexpr float kForbidden = -__builtin_inff();

// Some queries of one head, and the keys that any of them sees.
struct Band {
  // The first query's place in its head, and among all heads' queries.
  Index first, top;
  Index rows, keys;
  Matrix query, key, value;
};

// The first inputs of both ops: query, key, value, bias?, scale, then the dropout's rate, factor and two seeds. The
// first option says whether attention is causal. Consecutive heads of queries may share one of keys and values.
struct Heads {
  explicit Heads(Call& call)
      : query(call.input()),
        key(call.input()),
        value(call.input()),
        bias(call.optionalInput()),
        isCausal(call.options<1>()[0]) {
    queries = query[-2], keys = key[-2], depth = query[-1], width = value[-1];
    count = query.size / (queries * depth), keyHeads = key.size / (keys * depth);
    require(key[-1] == depth && count % keyHeads == 0 && value.size == keyHeads * keys * width);
    require(!bias.data || (bias[-1] == keys && bias.rank() <= query.rank()));
    for (Index axis = -bias.rank(); axis < -1; axis++) require(bias[axis] == 1 || bias[axis] == query[axis]);
    scale = call.scalar();
    const float rate = call.scalar(), factor = call.scalar();
    const std::int32_t* seeds = call.intInput(2);
    if (rate > 0) dropout.emplace(seeds, rate, factor);
  }

  // The last band takes the remainder too.
  Index bands() const { return std::max<Index>(queries / kBand, 1); }
  Index bandSize() const { return std::min(queries, 2 * kBand) * keys; }
  Index bandCost() const { return queries / bands() * keys * divideUp(depth + width, kLanes); }
  Index maskSize() const { return keys + 2 * DropoutMask::kGroup; }
  Index keysSeenBy(Index row) const { return isCausal ? std::min(row + 1, keys) : keys; }
  bool keepsWeights() const { return keys <= kMostKeptKeys; }
  Shape keptShape() const { return keepsWeights() ? shapeWith(keys) : Shape{1}; }

  Shape shapeWith(Index last) const {
    Shape shape = query.shape;
    shape.back() = last;
    return shape;
  }

  Band band(Index head, Index number) const {
    const Index first = number * kBand, rows = number + 1 == bands() ? queries - first : kBand;
    const Index top = head * queries + first, firstKey = head / (count / keyHeads) * keys;
    return {first,
            top,
            rows,
            keysSeenBy(first + rows - 1),
            rowMajor(query.data + top * depth, depth),
            rowMajor(key.data + firstKey * depth, depth),
            rowMajor(value.data + firstKey * width, width)};
  }

  // The row of the bias, broadcast to the scores' shape, that goes with a row of the scores.
  const float* biasRow(Index row) const {
    Index offset = 0, stride = keys;
    for (Index axis = -2; axis >= -bias.rank(); row /= query[axis], stride *= bias[axis], axis--) {
      if (bias[axis] > 1) offset += row % query[axis] * stride;
    }
    return bias.data + offset;
  }

  // Writes the band's weights before dropout, in rows of `b.keys`.
  void weigh(const Band& b, float* weights) const {
    multiplyHere({b.rows, b.keys, depth, b.query, b.key.transposed(), weights, b.keys});
    for (Index row = 0; row < b.rows; row++) {
      float* scores = weights + row * b.keys;
      Index seen = keysSeenBy(b.first + row);
      if (bias.data) {
        const float *added = biasRow(b.top + row), factor = scale;
        if (std::all_of(added, added + seen, [](float term) { return term == kForbidden; })) seen = 0;
        forLanes(seen, [=](auto at) { at.set(scores, at(scores) * factor + at(added)); });
      }
      if (seen > 0) softmaxOfRow(scores, scores, seen, bias.data ? 1 : scale);
      fillFloats(scores + seen, b.keys - seen, 0);
    }
  }

  const float* maskOf(const Band& b, Index row, float* buffer) const {
    return dropout->draw((b.top + row) * keys, b.keys, buffer);
  }

  const Input query, key, value, bias;
  const bool isCausal;
  Index count, keyHeads, queries, keys, depth, width;
  float scale;
  std::optional<DropoutMask> dropout;
};

void multiplyFloats(const float* a, const float* b, float* to, Index count) {
  forLanes(count, [=](auto at) { at.set(to, at(a) * at(b)); });
}

// Outputs: the result, and what the backward pass needs of the weights.
void attention(Call& call) {
  const Heads h(call);
  float *results = call.output(h.shapeWith(h.width)), *kept = call.output(h.keptShape());
  if (call.onlyShapes()) return;
  if (!h.keepsWeights()) *kept = 0;
  forRanges(h.count * h.bands(), h.bandCost(), [&](Index begin, Index end) {
    const Scratch buffer(h.bandSize()), masks(h.maskSize());
    for (Index item = begin; item < end; item++) {
      const Band b = h.band(item / h.bands(), item % h.bands());
      float* weights = h.keepsWeights() ? kept + b.top * h.keys : buffer;
      h.weigh(b, weights);
      if (h.keepsWeights()) fillFloats(weights + b.rows * b.keys, b.rows * (h.keys - b.keys), 0);
      for (Index row = 0; h.dropout && row < b.rows; row++) {
        multiplyFloats(weights + row * b.keys, h.maskOf(b, row, masks), buffer + row * b.keys, b.keys);
      }
      const Matrix dropped = rowMajor(h.dropout ? buffer : weights, b.keys);
      multiplyHere({b.rows, h.width, b.keys, dropped, b.value, results + b.top * h.width, h.width});
    }
  });
}

// Further inputs: the forward pass's second output, dy. Outputs: the gradients of the query, the key and the value, and
// if a fourth is asked for, that of the scores, which only a learnt bias needs.
void attentionGrad(Call& call) {
  const Heads h(call);
  const float *kept = call.input(sizeOf(h.keptShape())), *allDy = call.input(h.count * h.queries * h.width);
  float *dQuery = call.output(h.query.shape), *dKeys = call.output(h.key.shape), *dValues = call.output(h.value.shape);
  float* dScores = call.hasOutputsLeft() ? call.output(h.shapeWith(h.keys)) : nullptr;
  if (call.onlyShapes()) return;
  const Index sharing = h.count / h.keyHeads;
  forRanges(h.keyHeads, 2 * sharing * h.bands() * h.bandCost(), [&](Index begin, Index end) {
    const Scratch buffer(h.bandSize()), allSlopes(h.bandSize()), masks(h.maskSize());
    fillFloats(dKeys + begin * h.keys * h.depth, (end - begin) * h.keys * h.depth, 0);
    fillFloats(dValues + begin * h.keys * h.width, (end - begin) * h.keys * h.width, 0);
    for (Index item = begin * sharing * h.bands(); item < end * sharing * h.bands(); item++) {
      const Index head = item / h.bands();
      const Band b = h.band(head, item % h.bands());
      const float* weights = h.keepsWeights() ? kept + b.top * h.keys : buffer;
      if (!h.keepsWeights()) h.weigh(b, buffer);
      const Matrix dy = rowMajor(allDy + b.top * h.width, h.width);
      multiplyHere({b.rows, b.keys, h.width, dy, b.value.transposed(), allSlopes, b.keys});
      for (Index row = 0; row < b.rows; row++) {
        float *slopes = allSlopes + row * b.keys, *whole = dScores ? dScores + (b.top + row) * h.keys : nullptr;
        const float *weight = weights + row * b.keys, *mask = h.dropout ? h.maskOf(b, row, masks) : nullptr;
        if (mask) multiplyFloats(slopes, mask, slopes, b.keys);
        const float mean = sumOver(b.keys, [=](auto at) { return at(slopes) * at(weight); }), scale = h.scale;
        forLanes(b.keys, [=](auto at) {
          const Vec slope = (at(slopes) - mean) * at(weight);
          if (whole) at.set(whole, slope);
          at.set(slopes, slope * scale);
        });
        if (whole) fillFloats(whole + b.keys, h.keys - b.keys, 0);
        if (mask) multiplyFloats(weight, mask, buffer + row * b.keys, b.keys);
      }
      const auto addPerKey = [&](const float* perScore, const Matrix& perQuery, float* sums, Index width) {
        float* ofHead = sums + head / sharing * h.keys * width;
        Product product{b.keys, width, b.rows, rowMajor(perScore, b.keys).transposed(), perQuery, ofHead, width};
        product.accumulate = true;
        multiplyHere(product);
      };
      addPerKey(h.dropout ? buffer : weights, dy, dValues, h.width);
      addPerKey(allSlopes, b.query, dKeys, h.depth);
      multiplyHere({b.rows, h.depth, b.keys, rowMajor(allSlopes, b.keys), b.key, dQuery + b.top * h.depth, h.depth});
    }
  });
}

const Registered<attention> attentionKernel("Attention");
const Registered<attentionGrad> attentionGradKernel("AttentionGrad");

}  // namespace
}  // namespace fulgur
