// The libraries that the process opens once, whichever of its threads asks first, and never closes.
#pragma once

#include <string>
#include <vector>

#include "../kernels/interface.h"

namespace fulgur {

using Environment = std::vector<std::pair<std::string, std::string>>;

// A worker thread's `process.env` is a copy that TensorFlow cannot see, so its settings are given here.
void openTensorFlow(const std::string& path, const Environment& environment);

const Library& openKernels(const std::string& path);

}  // namespace fulgur
