// The C++ library as device code uses it, from libcu++.
#pragma once
#include <c_library.h>
#include <cuda/std/array>
#include <cuda/std/cmath>
#include <cuda/std/functional>
#include <cuda/std/limits>
#include <cuda/std/tuple>
#include <cuda/std/type_traits>
#include <cuda/std/utility>

namespace std { using namespace ::cuda::std; }
