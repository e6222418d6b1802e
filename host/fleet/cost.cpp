#include "fleet/cost.hpp"

#include <cmath>

#include "fleet/schedule.hpp"

namespace clusterhost {
namespace {

/// Of two moments, of which 0 is not known.
std::time_t earlier(std::time_t one, std::time_t other) {
  return one > 0 && other > 0 ? std::min(one, other) : std::max(one, other);
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  per_hour = per_hour && other.per_hour ? std::optional(*per_hour + *other.per_hour) : std::nullopt;
  as_of = earlier(as_of, other.as_of);
  if (why_unknown.empty()) why_unknown = other.why_unknown;
  return *this;
}

Cost Cost::operator*(double count) const {
  if (count == 0) return {};
  Cost product = *this;
  if (product.per_hour) *product.per_hour *= count;
  return product;
}

// Rounded, or three machines at 0.1 would cost 0.30000000000000004.
Json Cost::json() const { return per_hour ? Json(std::round(*per_hour * 1e9) / 1e9) : Json(); }

std::string dollars_text(std::optional<double> dollars) {
  if (!dollars) return "unknown";
  if (*dollars > 0 && *dollars < 0.0001) return "<$0.0001";
  std::string text = fmt::format("${:.4f}", *dollars);
  for (int spare = 2; spare > 0 && text.ends_with('0'); --spare) text.pop_back();
  return text;
}

std::string price_note(const Cost& total) {
  std::string note;
  if (total.as_of > 0) {
    note = fmt::format("These are list prices of the machines alone, as of {}.\n",
                       moment_text(total.as_of));
  }
  if (!total.why_unknown.empty()) {
    note += fmt::format("A price is unknown: {}\n", printable(total.why_unknown));
  }
  return note;
}

bool is_billed(const sdk::Capabilities& can, const Node& node) {
  if (node.state == State::unreachable) return !is_unknown_host(node);
  if (node.state == State::failed) return !can.prices;  // Only the provider could call it free.
  return is_live(node) && !is_queued(can, node);
}

std::time_t running_since(const Node& node) {
  return node.state == State::running ? std::max<std::time_t>(node.starts_at, 0) : 0;
}

std::time_t running_since(const std::vector<Node>& nodes) {
  std::time_t since = 0;
  for (const Node& node : nodes) since = earlier(since, running_since(node));
  return since;
}

}  // namespace clusterhost
