// Keeps the virtual GPU's own limits from being taken for the job's faults.
#include <algorithm>

#include "cause/rules.h"
#include "cause/wording.h"

namespace cuprit::cause {

void explain_virtual_limits(const Evidence& evidence, const ProcessEvidence& process, Findings& out) {
  if (process.values_skipped) {
    out.push_back({.cause = "virtual-unsupported",
                   .severity = Severity::kWarning,
                   .summary = "without its adapter the virtual GPU computed nothing: memory figures hold, "
                              "and every value that the job printed or saved is meaningless"});
  }
  if (process.unsupported.empty()) return;
  Finding finding{
      .cause = "virtual-unsupported",
      .severity = Severity::kWarning,
      .summary = fmt::format("the virtual GPU does not implement {}", kernel_text(process.unsupported)),
      .evidence = {"this is a limit of cuprit, not a fault in the job"},
      .remedies = {"run this job on a real GPU"}};
  const bool raised = std::ranges::any_of(process.exceptions, [](const Exception& exception) {
    return contains_any(exception.message, {"not supported", "NOT_SUPPORTED", "virtual GPU", "_STATUS_",
                                            "CUFFT", "cuFFT", "cusolver", "NCCL", "CUDA"});
  });
  if (raised) finding.place = process.exceptions.front().place;
  for (const LaunchFailure& failure : process.launch_failures) {
    if (failure.launch.kernel == process.unsupported && failure.launch.place.where) {
      finding.place = failure.launch.place;
    }
  }
  const bool explained =
      std::ranges::any_of(out, [](const Finding& other) { return other.severity == Severity::kError; });
  if (!explained && evidence.job.failed() && (raised || process.exceptions.empty())) {
    finding.severity = Severity::kError;
  }
  out.push_back(std::move(finding));
}

}  // namespace cuprit::cause
