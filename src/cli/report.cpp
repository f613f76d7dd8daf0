#include "cause/gather.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "render/json.h"

namespace cuprit::cli {

int report(const std::string& folder, const std::string& json) {
  const auto recording = record::find_recording(folder);
  const record::Job job = record::read_job(recording);
  cause::Report report = cause::diagnose(cause::gather(job, recording));
  report.recording = recording;
  if (json != "-") print_report(stdout, report, job.folder);
  write_json(json, render::json_text(report));
  return report.has_error() ? kFaultFound : kFine;
}

}  // namespace cuprit::cli
