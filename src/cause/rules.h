// The cause rules. Each appends its findings, root cause first.
#pragma once

#include "cause/report.h"

namespace cuprit::cause {

using Findings = std::vector<Finding>;

// Bad values, and kernels that faulted.
void explain_device_fault(const ProcessEvidence& process, Findings& out);

void explain_failed_launches(const Evidence& evidence, const ProcessEvidence& process, Findings& out);

void explain_device_memory(const Evidence& evidence, const ProcessEvidence& process, Findings& out);

// Whether the process died of its latest out-of-memory error, rather than catching it.
bool died_of_device_memory(const Evidence& evidence, const ProcessEvidence& process);

void explain_host_memory(const Evidence& evidence, Findings& out);

// What the virtual GPU could not do.
void explain_virtual_limits(const Evidence& evidence, const ProcessEvidence& process, Findings& out);

// For a failed job that nothing above explains.
void explain_exception(const Evidence& evidence, Findings& out);

// A finding for a value that a check caught.
Finding explain_bad_value(const BadValue& bad);

}  // namespace cuprit::cause
