// Results as JSON. docs/json.md describes them.
#pragma once

#include <span>
#include <string>

#include "cause/report.h"
#include "record/cards.h"

namespace cuprit::render {

std::string json_text(const cause::Report& report);
std::string json_text(std::span<const record::Card> cards);

}  // namespace cuprit::render
