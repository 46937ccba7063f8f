// The matrix product that dense layers, convolutions, attention and recurrent layers share.
#pragma once
#include "call.h"

namespace fulgur {

// Where the items along one axis lie: a fixed distance apart, or wherever a table says.
struct Spacing {
  Index stride;
  const Index* table = nullptr;
  Index operator()(Index item) const { return table ? table[item] : item * stride; }
};

// Element (i, j) is data[rows(i) + columns(j)]. With tables, that describes all the windows of a batch of images.
struct Matrix {
  const float* data;
  Spacing rows, columns;
  Matrix transposed() const { return {data, columns, rows}; }
};

inline Matrix rowMajor(const float* data, Index rowStride) { return {data, {rowStride}, {1}}; }

// A right factor laid out once, for many products.
class PackedMatrix {
 public:
  PackedMatrix(const Matrix& matrix, Index depth, Index columns);
  const float* data() const { return panels_; }

 private:
  Scratch panels_;
};

// result = left × right, where `left` is rows × depth and `right` is depth × columns.
struct Product {
  Index rows, columns, depth;
  Matrix left;
  // It has no tables, and one of its strides is 1.
  Matrix right;
  float* result;
  Index resultStride;
  // Added to each row.
  const float* bias = nullptr;
  bool relu = false;
  // Adds to what `result` holds, and then takes no bias.
  bool accumulate = false;
  // Takes the place of `right`.
  const PackedMatrix* packed = nullptr;
};

void multiply(const Product& product);

// On the calling thread alone, for callers that share out the work themselves.
void multiplyHere(const Product& product);

}  // namespace fulgur
