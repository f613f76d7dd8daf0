// Applies the rules to every process, and makes one report of the job.
#include "cause/report.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "cause/rules.h"
#include "cause/wording.h"
#include "record/cards.h"

namespace cuprit::cause {
namespace {

std::string process_text(const ProcessEvidence& process) {
  return process.rank >= 0 ? fmt::format("rank {}", process.rank) : fmt::format("process {}", process.pid);
}

// Ranks that fail alike are one finding.
void merge(Findings& all, Finding finding, const ProcessEvidence& process, bool several_processes) {
  const auto same = std::ranges::find_if(all, [&](const Finding& known) {
    return known.cause == finding.cause && known.severity == finding.severity &&
           (known.place.where == finding.place.where || finding.cause == "oom-other-process");
  });
  if (same == all.end()) {
    if (several_processes) finding.evidence.push_back("in " + process_text(process));
    all.push_back(std::move(finding));
  } else if (several_processes) {
    same->evidence.push_back(
        fmt::format("also in {}, at {}", process_text(process), place_text(finding.place)));
  }
}

Findings find_causes(const Evidence& evidence) {
  std::vector<const ProcessEvidence*> by_end;
  by_end.reserve(evidence.processes.size());
  for (const ProcessEvidence& process : evidence.processes) by_end.push_back(&process);
  std::ranges::stable_sort(by_end, {}, &ProcessEvidence::ended_ns);
  const bool several = std::ranges::count_if(evidence.processes, &ProcessEvidence::used_cuda) > 1;

  Findings all;
  if (evidence.job.guarded || !evidence.job.virtual_card.empty()) explain_host_memory(evidence, all);
  for (const ProcessEvidence* process : by_end) {
    Findings own;
    explain_failed_launches(evidence, *process, own);
    explain_device_fault(*process, own);
    explain_device_memory(evidence, *process, own);
    explain_virtual_limits(evidence, *process, own);
    for (Finding& finding : own) merge(all, std::move(finding), *process, several);
  }
  const bool explained =
      std::ranges::any_of(all, [](const Finding& finding) { return finding.severity == Severity::kError; });
  if (evidence.job.guarded && evidence.job.failed() && !explained) explain_exception(evidence, all);
  std::ranges::stable_sort(all, {}, &Finding::severity);
  return all;
}

// The most that processes alive at the same time can have held together.
std::int64_t joint_peak(const Evidence& evidence, std::uint32_t card, std::int64_t DeviceUse::*peak) {
  std::multimap<std::int64_t, std::int64_t> changes;
  for (const ProcessEvidence& process : evidence.processes) {
    for (const DeviceUse& use : process.devices) {
      if (use.card != card) continue;
      changes.emplace(process.started_ns, std::min(use.*peak, INT64_MAX >> 16));
      changes.emplace(process.ended_ns, -std::min(use.*peak, INT64_MAX >> 16));
    }
  }
  std::int64_t level = 0;
  std::int64_t highest = 0;
  for (const auto& [time, change] : changes) highest = std::max(highest, level += change);
  return highest;
}

std::vector<DeviceReport> list_devices(const Evidence& evidence) {
  const bool is_virtual = !evidence.job.virtual_card.empty();
  std::map<std::uint32_t, DeviceUse> cards;
  if (is_virtual) {
    const record::CardChoice choice = record::parse_card(evidence.job.virtual_card);
    for (std::uint32_t card = 0; card < static_cast<std::uint32_t>(choice.count); ++card) {
      cards[card] = {card, choice.card.product, choice.card.capacity};
    }
  }
  for (const ProcessEvidence& process : evidence.processes) {
    for (const DeviceUse& use : process.devices) cards[use.card] = use;
  }
  std::vector<DeviceReport> devices;
  for (auto& [card, use] : cards) {
    for (const auto peak : {&DeviceUse::peak_allocated, &DeviceUse::peak_reserved, &DeviceUse::peak_used}) {
      use.*peak = std::min(joint_peak(evidence, card, peak), use.capacity);
    }
    const auto known = std::ranges::find(record::known_cards(), use.product, &record::Card::product);
    devices.push_back(
        {known != record::known_cards().end() ? std::string(known->name) : use.product, is_virtual, use});
  }
  return devices;
}

std::vector<std::string> list_notes(const Evidence& evidence, bool explained) {
  const record::Job& job = evidence.job;
  std::vector<std::string> notes;
  const auto add = [&](const std::string& note) {
    if (std::ranges::find(notes, note) == notes.end()) notes.push_back(note);
  };
  if (!job.finished) add("cuprit did not see this job end: it is still running, or both were killed");
  if (evidence.unrecorded_processes > 0) {
    add(fmt::format(
        "{} of the job's processes have no recording, so their faults were not seen; is the disk full?",
        evidence.unrecorded_processes));
  } else if (std::ranges::none_of(evidence.processes, &ProcessEvidence::used_cuda) &&
             (job.guarded || !job.virtual_card.empty())) {
    add("nothing attached to CUDA: the job did not use the GPU, or did so in a process that dropped "
        "LD_PRELOAD (sudo, ssh, a container)");
  }
  for (const ProcessEvidence& process : evidence.processes) {
    if (job.guarded && process.used_cuda && !process.has_adapter) {
      add(fmt::format(
          "{}; so bad values, Python lines and the holders of memory are missing",
          process.limitation.empty() ? "the PyTorch adapter was not loaded" : process.limitation));
    } else if (!process.limitation.empty()) {
      add(process.limitation);
    }
    if (!process.approximated.empty()) {
      add(fmt::format("the virtual GPU only estimates the temporary memory of some operators, such as {}",
                      process.approximated));
    }
    if (process.memory && !died_of_device_memory(evidence, process) && process.has_adapter && !explained) {
      add(fmt::format("the job ran out of GPU memory and caught the error, last at {}",
                      place_text(process.memory->place)));
    }
    for (const Launch& launch : process.unfinished) {
      if (!explained && job.failed()) {
        add(fmt::format("{} at {} had started and not finished", kernel_text(launch.kernel),
                        place_text(launch.place)));
      }
    }
  }
  if (job.guarded && job.finished && job.failed() && !explained) {
    add(job.signal != 0
            ? fmt::format("the job was ended by signal {} ({}), and no CUDA fault was seen", job.signal,
                          strsignal(job.signal))
            : fmt::format("the job exited with status {}, and no CUDA fault was seen", job.exit_code));
  }
  return notes;
}

}  // namespace

Report diagnose(const Evidence& evidence) {
  Report report{
      .findings = find_causes(evidence), .devices = list_devices(evidence), .guarded = evidence.job.guarded};
  report.notes = list_notes(evidence, report.has_error());
  for (const ProcessEvidence& process : evidence.processes) {
    report.steps = std::max(report.steps, process.steps);
  }
  return report;
}

}  // namespace cuprit::cause
