// Results, which go to standard output, and questions.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "cli/command.hpp"
#include "support/error.hpp"

namespace clusterhost::cli {

/// Throws if it cannot be written, since a result that is cut short is no success.
void print(std::string_view text);
void print_json(const nlohmann::json& document);
/// Does nothing if a document has been printed already.
void print_error_json(const Error& error);
/// Aligned columns, ending in a line feed.
std::string table(const std::vector<Strings>& rows);
/// A string, or null if it is empty.
nlohmann::json or_null(const std::string& text);

Flag yes_flag();
/// Returns if -y was given or the user agrees. Otherwise throws, saying that nothing was changed.
void confirm(const Invocation& call, const std::string& question);

}  // namespace clusterhost::cli
