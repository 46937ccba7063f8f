// A block of the result stays in registers while a panel of the right factor, copied side by side, streams past it.
// The left factor is read where it lies. Each element is summed in the same order however the result is divided.
#include "product.h"

#include "functions.h"
#include "sums.h"
#include "transpose.h"

namespace fulgur {
namespace {

// A block takes three quarters of the registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
constexpr int kBlockRows = 6, kBlockVectors = kLanes / 4;
constexpr Index kPanelWidth = kBlockVectors * kLanes;
// A panel fits the first cache, and a tile with its part of the left factor fits the second.
constexpr Index kPanelDepth = kLanes == 16 ? 128 : 256;
constexpr Index kTileRows = 48 * kBlockRows, kTileColumns = 256;
// Multiplications that cost as much as handing over a task.
constexpr Index kTaskWork = 16 * kTaskCost;

// One panel's part in the result.
struct Pass {
  const float* left;
  const Index* rowOffsets;
  const Index* depthOffsets;
  const float* panel;
  Index depth, width;
  float* result;
  Index resultStride;
  const float* bias;
  bool accumulate, relu;
};

// Inlined, it would have to share its registers.
template <int Rows, int Vectors, bool Whole>
__attribute__((noinline)) void multiplyBlock(const Pass& pass, Index firstRow) {
  const float* left[Rows];
  Vec sums[Rows][Vectors];
#pragma GCC unroll 6
  for (int row = 0; row < Rows; row++) {
    left[row] = pass.left + pass.rowOffsets[firstRow + row];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; vector++) sums[row][vector] = Vec{};
  }
  const float* panel = pass.panel;
  const Index *offset = pass.depthOffsets, *const end = offset + pass.depth;
  do {
    Vec right[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; vector++) right[vector] = load(panel + vector * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; row++) {
      const Vec factor = splat(left[row][*offset]);
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; vector++) {
        sums[row][vector] = multiplyAdd(factor, right[vector], sums[row][vector]);
      }
    }
    panel += Vectors * kLanes;
  } while (++offset != end);

  const bool accumulate = pass.accumulate, rectify = pass.relu;
  const float* const bias = pass.bias;
  const Index stride = pass.resultStride;
  const LastLanes last{(Vectors - 1) * kLanes, int(pass.width) - (Vectors - 1) * kLanes};
  float* result = pass.result + firstRow * stride;
#pragma GCC unroll 6
  for (int row = 0; row < Rows; row++, result += stride) {
    const float* const start = accumulate ? result : bias;
    const auto finish = [=](auto at, Vec sum) {
      if (start) sum += at(start);
      at.set(result, rectify ? relu(sum) : sum);
    };
#pragma GCC unroll 4
    for (int vector = 0; vector < (Whole ? Vectors : Vectors - 1); vector++) {
      finish(WholeLanes{vector * kLanes}, sums[row][vector]);
    }
    if (!Whole) finish(last, sums[row][Vectors - 1]);
  }
}

template <int Vectors, bool Whole>
void multiplyRows(const Pass& pass, Index rows) {
  Index row = 0;
  // Eight rows go as two blocks of four, since a block of two cannot keep the multipliers busy.
  for (; row + kBlockRows <= rows && rows - row != 8; row += kBlockRows) {
    multiplyBlock<kBlockRows, Vectors, Whole>(pass, row);
  }
  for (; row + 4 <= rows; row += 4) multiplyBlock<4, Vectors, Whole>(pass, row);
  for (; row + 2 <= rows; row += 2) multiplyBlock<2, Vectors, Whole>(pass, row);
  if (row < rows) multiplyBlock<1, Vectors, Whole>(pass, row);
}

template <int Vectors = kBlockVectors>
void multiplyPanel(const Pass& pass, Index rows) {
  if constexpr (Vectors > 1) {
    if (pass.width <= (Vectors - 1) * kLanes) return multiplyPanel<Vectors - 1>(pass, rows);
  }
  if (pass.width == Vectors * kLanes) return multiplyRows<Vectors, true>(pass, rows);
  multiplyRows<Vectors, false>(pass, rows);
}

// The panel's rows are padded with zeros to whole vectors.
void packPanel(const Matrix& right, Index firstRow, Index depth, Index firstColumn, Index width, float* panel) {
  const float* from = right.data + right.rows(firstRow) + right.columns(firstColumn);
  const Index stride = roundUp(width, kLanes), fromStride = right.rows.stride;
  if (right.columns.stride != 1) {
    if (width < stride) fillFloats(panel, depth * stride, 0);
    return transposeMatrix(from, right.columns.stride, panel, stride, width, depth);
  }
  for (Index row = 0; row < depth; row++, from += fromStride, panel += stride) {
    forLanes(width, [=](auto at) { store(panel + at.first, at(from)); });
  }
}

// Rows of a transposed factor that are a multiple of this apart compete for a few cache sets.
constexpr Index kCollidingStride = 256;
constexpr Index kCopyStride = kTileRows + 16;

// A few rows against a large right factor spend their time reading it. Shallow, wide passes read it in order.
bool isStreamed(const Product& p) {
  constexpr Index kFewRows = 4 * kBlockRows, kCachedValues = 1 << 18;
  return p.rows <= kFewRows && p.depth * p.columns > kCachedValues && !p.packed && p.right.columns.stride == 1;
}
constexpr Index kStreamedDepth = 16, kStreamedColumns = 2048;

// A narrow panel can be deeper, which visits the result less often.
constexpr Index kDeepestPanel = 2 * kPanelDepth;
Index panelDepth(const Product& p) {
  return isStreamed(p) ? kStreamedDepth : p.columns <= kPanelWidth / 2 ? kDeepestPanel : kPanelDepth;
}

void multiplyTile(const Product& p, Index firstRow, Index rows, Index firstColumn, Index columns) {
  alignas(64) float ownPanel[kPanelDepth * kPanelWidth];
  Index rowOffsets[kTileRows], depthOffsets[kDeepestPanel];
  const Spacing &down = p.left.rows, &along = p.left.columns;
  const bool copiesLeft = !down.table && down.stride == 1 && !along.table && along.stride >= kCollidingStride &&
                          columns > kPanelWidth && rows > kBlockRows;
  static thread_local std::vector<float> leftCopy;
  if (copiesLeft) leftCopy.resize(kPanelDepth * kCopyStride);
  for (Index row = 0; row < rows; row++) rowOffsets[row] = copiesLeft ? row : down(firstRow + row);

  Pass pass{};
  pass.left = copiesLeft ? leftCopy.data() : p.left.data;
  pass.rowOffsets = rowOffsets;
  pass.depthOffsets = depthOffsets;
  pass.resultStride = p.resultStride;
  const Index evenDepth = divideUp(p.depth, divideUp(p.depth, panelDepth(p)));
  for (Index first = 0; first < p.depth; first += evenDepth) {
    pass.depth = std::min(evenDepth, p.depth - first);
    pass.accumulate = p.accumulate || first > 0;
    pass.relu = p.relu && first + pass.depth == p.depth;
    for (Index k = 0; k < pass.depth; k++) {
      depthOffsets[k] = copiesLeft ? k * kCopyStride : along(first + k);
      if (copiesLeft) copyFloats(p.left.data + firstRow + along(first + k), &leftCopy[k * kCopyStride], rows);
    }
    for (Index column = firstColumn; column < firstColumn + columns; column += kPanelWidth) {
      pass.width = std::min(kPanelWidth, firstColumn + columns - column);
      pass.result = p.result + firstRow * p.resultStride + column;
      pass.bias = p.bias ? p.bias + column : nullptr;
      pass.panel = p.packed ? p.packed->data() + column * p.depth + first * roundUp(pass.width, kLanes) : ownPanel;
      if (!p.packed) packPanel(p.right, first, pass.depth, column, pass.width, ownPanel);
      multiplyPanel(pass, rows);
    }
  }
}

// Divides the result into at least `wanted` tiles, where it is large enough.
template <class Schedule>
void multiplyInTiles(const Product& p, Index wanted, Schedule schedule) {
  const Index blocks = divideUp(p.rows, kBlockRows), panels = divideUp(p.columns, kPanelWidth);
  Index down = divideUp(p.rows, kTileRows),
        across = divideUp(p.columns, isStreamed(p) ? kStreamedColumns : kTileColumns);
  // Each row of tiles packs the right factor again, which costs more than reading the left one again.
  while (down * across < wanted && (down < blocks || across < panels)) {
    if (across < panels && (down == blocks || p.rows / down < 2 * p.columns / across)) {
      across = std::min(panels, 2 * across);
    } else {
      down = std::min(blocks, 2 * down);
    }
  }
  schedule(down * across, [&](Index tile) {
    const Index i = tile / across, j = tile % across;
    const Index top = blocks * i / down * kBlockRows, bottom = std::min(p.rows, blocks * (i + 1) / down * kBlockRows);
    const Index left = panels * j / across * kPanelWidth;
    const Index right = std::min(p.columns, panels * (j + 1) / across * kPanelWidth);
    multiplyTile(p, top, bottom - top, left, right - left);
  });
}

// A weight's gradient is small but sums over a whole batch, so its depth is shared out. The sizes alone decide how.
Index depthParts(const Product& p) {
  constexpr Index kLeastDepth = 256, kMostParts = 64, kMostPartialSums = 1 << 18;
  if (p.bias || p.relu || p.accumulate || p.packed || p.resultStride != p.columns) return 1;
  if (p.depth < 2 * std::max(p.rows, p.columns)) return 1;
  const Index most = std::min({p.depth / kLeastDepth, kMostParts, kMostPartialSums / (p.rows * p.columns)});
  Index parts = 1;
  while (2 * parts <= most) parts *= 2;
  return parts;
}

Product partOfDepth(Product p, Index first, Index end, float* result) {
  if (p.left.columns.table) {
    p.left.columns.table += first;
  } else {
    p.left.data += p.left.columns(first);
  }
  p.right.data += p.right.rows(first);
  p.depth = end - first;
  p.result = result;
  return p;
}

// With one row or column, a block would fill one lane or use each packed value once.
bool isMadeOfDots(const Product& p) {
  const bool depthIsContiguous = !p.left.columns.table && p.left.columns.stride == 1 && p.right.rows.stride == 1;
  return (p.rows == 1 || p.columns == 1) && p.depth >= kLanes && depthIsContiguous && !p.packed && !p.accumulate;
}

void multiplyByDots(const Product& p) {
  constexpr Index kRun = 64 * kLanes;
  forEach(p.rows * p.columns, p.depth, [&](Index item) {
    const Index row = p.rows == 1 ? 0 : item, column = item - row;
    const float *left = p.left.data + p.left.rows(row), *right = p.right.data + p.right.columns(column);
    double sum = p.bias ? p.bias[column] : 0;
    for (Index first = 0; first < p.depth; first += kRun) {
      sum += sumOver(std::min(kRun, p.depth - first), [=](auto at) { return at(left + first) * at(right + first); });
    }
    p.result[row * p.resultStride + column] = p.relu && sum < 0 ? 0 : sum;
  });
}

}  // namespace

PackedMatrix::PackedMatrix(const Matrix& matrix, Index depth, Index columns)
    : panels_(depth * roundUp(columns, kLanes)) {
  forEach(divideUp(columns, kPanelWidth), depth * kPanelWidth, [&](Index panel) {
    const Index column = panel * kPanelWidth;
    packPanel(matrix, 0, depth, column, std::min(kPanelWidth, columns - column), panels_ + column * depth);
  });
}

void multiplyHere(const Product& p) {
  multiplyInTiles(p, 1, [](Index tiles, const auto& run) {
    for (Index tile = 0; tile < tiles; tile++) run(tile);
  });
}

void multiply(const Product& p) {
  if (isMadeOfDots(p)) return multiplyByDots(p);
  const Index size = p.rows * p.columns, parts = depthParts(p);
  const Index work = p.rows * roundUp(p.columns, kLanes) * p.depth;
  const Index tasks = threadCount() == 1 ? 1 : std::min<Index>(work / kTaskWork, 4 * threadCount());
  if (parts == 1) return multiplyInTiles(p, tasks, [](Index tiles, const auto& run) { forTasks(tiles, run); });

  const Scratch partial(parts * size);
  const Index slices = std::clamp<Index>(tasks / parts, 1, divideUp(p.rows, kBlockRows));
  forTasks(parts * slices, [&](Index task) {
    const Index part = task / slices, slice = task % slices;
    const Product share = partOfDepth(p, p.depth * part / parts, p.depth * (part + 1) / parts, partial + part * size);
    multiplyInTiles(share, slices, [&](Index tiles, const auto& run) {
      for (Index tile = tiles * slice / slices; tile < tiles * (slice + 1) / slices; tile++) run(tile);
    });
  });
  addParts(partial, parts, size, p.result, size);
}

}  // namespace fulgur
