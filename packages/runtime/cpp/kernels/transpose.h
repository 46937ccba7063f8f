#pragma once
#include "vector.h"

namespace fulgur {

// to[column][row] = from[row][column]. A stride is the distance between two rows of that matrix.
void transposeMatrix(const float* from, Index fromStride, float* to, Index toStride, Index rows, Index columns);

}  // namespace fulgur
