// Under a sanitizer the vector kernels are very slow to compile, so all paths are the portable one.
#include "oblivious/kernels.hpp"

namespace teems::oblivious {

const Kernels kAvx2Kernels = kPortableKernels;
const Kernels kAvx512Kernels = kPortableKernels;

}  // namespace teems::oblivious
