#include "guard/launches.h"

#include "guard/errors.h"
#include "record/cuda_errors.h"

namespace cuprit::guard {

void record_launch_failure(const record::Launch& launch, int status) {
  // Neither says anything about this launch: one comes from an earlier kernel, the other from a full card.
  if (record::cuda_error(status).sticky || status == CUDA_ERROR_OUT_OF_MEMORY) {
    record_failure(status, "a launch");
    return;
  }
  record::Process& process = *cuprit_process();
  process.used_cuda = 1;
  record::LaunchFailure failure{status, process.last_launch_failure.count + 1, launch};
  failure.launch.site = current_site();
  process.last_launch_failure = failure;
  if (failure.count == 1) process.first_launch_failure = failure;
}

}  // namespace cuprit::guard
