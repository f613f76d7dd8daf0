#pragma once

namespace cuprit::adapter {

// Has the guard check each asserting operator's inputs, on its stream, just before it runs.
void check_asserting_operators();

}  // namespace cuprit::adapter
