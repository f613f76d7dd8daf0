// The guard's two kernels. They ship as PTX that any driver since CUDA 9 accepts.
#include "record/mailbox_kernels.h"

using namespace cuprit::record;

extern "C" __global__ void cuprit_check(const Check check, Mailbox* mailbox) {
  run_check(check, mailbox, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}

extern "C" __global__ void cuprit_mark(const Marker marker, Marker* slot) { run_mark(marker, slot); }
