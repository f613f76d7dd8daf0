// Failures of the host's memory, which people take for the card's.
#include <algorithm>
#include <csignal>

#include "cause/rules.h"
#include "cause/wording.h"

namespace cuprit::cause {
namespace {

std::string limit_text(const record::Job& job) {
  return job.cgroup_limit != 0 ? fmt::format("its cgroup's limit of {}", size_text(job.cgroup_limit))
                               : fmt::format("the host's {} of RAM", size_text(job.host_total));
}

Finding host_finding(const record::Job& job, std::string summary, const Place& place) {
  Finding finding{.cause = "host-oom", .summary = std::move(summary), .place = place};
  if (!job.virtual_card.empty()) {
    finding.evidence.emplace_back(
        "virtual GPU: the card's tensors are in host memory too, so on a real card the host needs less");
    finding.remedies.emplace_back(
        "use `cuprit plan`, which sizes a job without computing its values, or run a smaller one");
  }
  if (job.cgroup_limit != 0) {
    finding.remedies.emplace_back(
        "raise the limit: --memory for Docker, --mem for Slurm, resources.limits.memory for Kubernetes");
  }
  finding.remedies.emplace_back(
      "hold less on the host: fewer DataLoader workers, a lower prefetch_factor, data read as it is needed");
  finding.will_not_help.emplace_back("a larger card, or torch.cuda.empty_cache(): this is the host's memory");
  return finding;
}

std::optional<Finding> shared_memory_full(const record::Job& job, const ProcessEvidence& process) {
  for (const Exception& exception : process.exceptions) {
    const bool stated = contains_any(exception.message,
                                     {"unable to allocate shared memory", "unable to write to file </torch_",
                                      "unable to resize file </torch_"});
    const bool bus_error = contains_any(exception.message, {"DataLoader worker"}) &&
                           contains_any(exception.message, {"Bus error"});
    if (!stated && !bus_error) continue;
    return Finding{
        .cause = "host-oom",
        .certainty = stated ? Certainty::kCertain : Certainty::kLikely,
        .summary = fmt::format("/dev/shm ({}) is full, and tensors pass between processes through it",
                               size_text(job.shared_memory_total)),
        .place = process.exceptions.front().place,
        .remedies = {"enlarge it: --shm-size=8g or --ipc=host for Docker, a Memory emptyDir for Kubernetes",
                     "or use fewer workers or a lower prefetch_factor; num_workers=0 needs none"},
        .will_not_help = {"a larger card or more RAM: /dev/shm has a limit of its own"}};
  }
  return std::nullopt;
}

std::optional<Finding> refused_allocation(const record::Job& job, const ProcessEvidence& process) {
  const Place place = process.exceptions.empty() ? Place{} : process.exceptions.front().place;
  if (process.host_needed != 0) {
    return host_finding(
        job,
        fmt::format("the virtual GPU needs {} more of host memory, and {} is left of {}",
                    size_text(process.host_needed), size_text(process.host_available), limit_text(job)),
        place);
  }
  if (process.pinned_request != 0 && process.exception_with("out of memory") != nullptr &&
      !(process.memory && !process.memory->recovered)) {
    Finding finding = host_finding(job,
                                   fmt::format("{} of pinned host memory could not be had, within {}",
                                               size_text(process.pinned_request), limit_text(job)),
                                   place);
    finding.remedies.insert(finding.remedies.begin(), "pin less: pin_memory=False, or smaller batches");
    return finding;
  }
  for (const Exception& exception : process.exceptions) {
    if (exception.type.ends_with("ArrayMemoryError") || exception.type == "MemoryError" ||
        contains_any(exception.message,
                     {"DefaultCPUAllocator", "Cannot allocate memory", "std::bad_alloc"})) {
      Finding finding = host_finding(
          job, fmt::format("an allocation on the host failed, within {}", limit_text(job)), exception.place);
      finding.evidence.insert(finding.evidence.begin(),
                              fmt::format("{}: {}", exception.type, first_line(exception.message)));
      return finding;
    }
  }
  return std::nullopt;
}

// The kernel's count of kills covers other jobs too, so one of this job's processes must have died that way.
std::optional<Finding> killed_by_kernel(const Evidence& evidence) {
  const record::Job& job = evidence.job;
  if ((job.cgroup_kills >= 0 ? job.cgroup_kills : job.system_kills) <= 0) return std::nullopt;
  const Exception* reported = nullptr;
  for (const ProcessEvidence& process : evidence.processes) {
    for (const char* sign : {"signal: Killed", "SIGKILL", "exited unexpectedly", "terminated abruptly"}) {
      if (reported == nullptr) reported = process.exception_with(sign);
    }
  }
  if (job.signal != SIGKILL && job.exit_code != 128 + SIGKILL && reported == nullptr) return std::nullopt;
  Finding finding =
      host_finding(job,
                   fmt::format("the kernel killed {} for passing {}",
                               reported != nullptr ? "a worker of the job" : "the job", limit_text(job)),
                   reported != nullptr ? reported->place : Place{});
  finding.certainty =
      job.cgroup_kills > 0 && job.cgroup_limit != 0 ? Certainty::kCertain : Certainty::kLikely;
  finding.evidence.insert(finding.evidence.begin(),
                          fmt::format("the {} count of out-of-memory kills rose while it ran",
                                      job.cgroup_kills > 0 ? "cgroup's" : "system's"));
  return finding;
}

}  // namespace

void explain_host_memory(const Evidence& evidence, Findings& out) {
  if (!evidence.job.failed()) return;
  std::optional<Finding> finding = killed_by_kernel(evidence);
  for (const ProcessEvidence& process : evidence.processes) {
    if (!finding) finding = shared_memory_full(evidence.job, process);
    if (!finding) finding = refused_allocation(evidence.job, process);
  }
  if (finding) out.push_back(std::move(*finding));
}

}  // namespace cuprit::cause
