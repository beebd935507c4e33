// The whole public interface. Include it as "tensorwise/tensorwise.h".
#pragma once

#include "tensorwise/cuda/device.h"
#include "tensorwise/jit/function.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/jit/stream.h"
#include "tensorwise/nested/device.h"
#include "tensorwise/nested/dtype.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/io/arrow.h"
#include "tensorwise/nested/io/files.h"
#include "tensorwise/nested/memory.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/nested/number.h"
#include "tensorwise/nested/ragged_axis.h"
#include "tensorwise/nested/tensor.h"
#include "tensorwise/nested/value.h"
