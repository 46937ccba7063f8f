// Softmax over the last axis, and the cross-entropy of class labels.
#include <cmath>

#include "functions.h"
#include "op.h"
#include "threads.h"

namespace fulgur {
namespace {

// In passes over a row.
constexpr Index kSoftmaxCost = 4;

void softmax(Call& call) {
  const Input x = call.input();
  const Index width = x[-1];
  float* y = call.output(x.shape);
  forEach(x.size / width, kSoftmaxCost * width,
          [&](Index row) { softmaxOfRow(x.data + row * width, y + row * width, width); });
}

// In the order of REDUCTIONS in src/kernels/cross-entropy.ts.
enum Reduction { kMean, kSum, kNone };

// Inputs: logits, class weights?, labels. Options: the label to ignore, the reduction.
// Outputs: the loss, each label's share in it before class weights, and the gradient of the loss (or of each row's).
void crossEntropy(Call& call) {
  const Index ignored = call.options<2>()[0], reduction = call.options<2>()[1];
  const Input logits = call.input();
  const Index classes = logits[-1], rows = logits.size / classes;
  const float* classWeights = call.optionalInput(classes);
  const std::int32_t* labels = call.intInput(rows);
  const Shape perRow(logits.shape.begin(), logits.shape.end() - 1);
  float* loss = call.output(reduction == kNone ? perRow : Shape{});
  float *shares = call.output(perRow), *slopes = call.output(logits.shape);

  const auto weightOf = [=](Index label) { return label == ignored ? 0 : classWeights ? classWeights[label] : 1; };
  double totalWeight = 0;
  for (Index row = 0; row < rows; row++) {
    const Index label = labels[row];
    if (label != ignored && (label < 0 || label >= classes)) return call.refuse("A label is not a class.");
    totalWeight += weightOf(label);
  }
  const double divisor = reduction == kMean ? totalWeight : 1;
  // With every label ignored the loss is NaN but its gradient is 0, as in PyTorch.
  const float share = divisor == 0 ? 0 : 1 / divisor;
  std::vector<float> losses(rows);
  forEach(rows, kSoftmaxCost * classes, [&](Index row) {
    const Index label = labels[row];
    const float *values = logits.data + row * classes, weight = weightOf(label), factor = weight * share;
    float* slope = slopes + row * classes;
    shares[row] = label == ignored ? 0 : share;
    if (weight == 0) return fillFloats(slope, classes, 0);
    const SoftmaxTerms terms = softmaxOfRow(values, slope, classes);
    losses[row] = (terms.largest - values[label] + std::log(terms.total)) * weight;
    const float atLabel = (slope[label] - 1) * factor;
    forLanes(classes, [=](auto at) { at.set(slope, at(slope) * factor); });
    slope[label] = atLabel;
  });
  if (reduction == kNone) return copyFloats(losses.data(), loss, rows);
  double total = 0;
  for (const float term : losses) total += term;
  *loss = total / divisor;
}

const Op<softmax> softmaxOp("FulgurSoftmax");
const Op<crossEntropy> crossEntropyOp("FulgurCrossEntropy");

}  // namespace
}  // namespace fulgur
