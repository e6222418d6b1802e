#include "scale/packing.hpp"

#include <algorithm>
#include <cmath>

namespace clusterhost::scale {
namespace {

constexpr std::size_t block_size = 64;
constexpr double unlimited = 1e300;
/// Every Ray node has one of each resource of such a name, without saying so.
constexpr std::string_view implicit_prefix = "node:__internal_implicit_resource_";

bool obeys(const sdk::Tags& labels, const std::vector<LabelRule>& rules) {
  return std::all_of(rules.begin(), rules.end(), [&](const LabelRule& rule) {
    const auto label = labels.find(rule.key);
    const bool has =
        label != labels.end() && std::count(rule.values.begin(), rule.values.end(), label->second);
    return has != rule.negated;
  });
}

}  // namespace

bool fits(const Needs& needs, const Room& room) {
  return std::all_of(needs.begin(), needs.end(),
                     [&](const auto& need) { return need.second <= room[need.first]; });
}

void take(Room& room, const Needs& needs, long count) {
  for (const auto& [dimension, amount] : needs) room[dimension] -= amount * count;
}

Dimensions::Dimensions(const Load& load) {
  const auto add = [&](const Demands& demands) {
    for (const auto& demand : demands) {
      for (const auto& [name, amount] : demand.resources) {
        if (!resources_.try_emplace(name, size()).second) continue;
        implicit_.push_back(name.starts_with(implicit_prefix) ? scaled(1) : 0);
      }
      if (!demand.labels.empty() && rules_.try_emplace(demand.labels, size()).second) {
        implicit_.push_back(0);
      }
    }
  };
  for (const Demands* demands : {&load.demand, &load.grouped, &load.requested}) add(*demands);
  for (const auto& spread : load.spreads) add(spread);
}

double Dimensions::scaled(double amount) { return std::round(std::min(amount, 1e30) * 10'000); }

std::optional<std::size_t> Dimensions::find(const std::string& resource) const {
  const auto found = resources_.find(resource);
  return found == resources_.end() ? std::nullopt : std::optional(found->second);
}

Needs Dimensions::needs(const Demand& demand) const {
  Needs needs;
  needs.reserve(demand.resources.size());
  for (const auto& [name, amount] : demand.resources) {
    if (amount > 0) needs.emplace_back(resources_.at(name), std::max(scaled(amount), 1.0));
  }
  if (!demand.labels.empty()) needs.emplace_back(rules_.at(demand.labels), 1);
  return needs;
}

Room Dimensions::room(const Resources& amounts, const sdk::Tags& labels) const {
  Room room = implicit_;
  for (const auto& [name, amount] : amounts) {
    if (const auto dimension = find(name)) room[*dimension] = scaled(amount);
  }
  for (const auto& [rules, dimension] : rules_) {
    if (obeys(labels, rules)) room[dimension] = unlimited;
  }
  return room;
}

Backlog::Backlog(const Dimensions& dimensions, std::initializer_list<const Demands*> lists)
    : wanted_(dimensions.size()) {
  struct Ranked {
    std::size_t kinds;
    double sum;
    const Demand* demand;
    auto key() const { return std::tie(kinds, sum, demand->resources, demand->labels); }
  };
  std::vector<Ranked> order;
  for (const Demands* list : lists) {
    for (const auto& demand : *list) {
      double sum = 0;
      for (const auto& [name, amount] : demand.resources) sum += amount;
      if (demand.count > 0) order.push_back({demand.resources.size(), sum, &demand});
    }
  }
  std::sort(order.begin(), order.end(),
            [](const Ranked& a, const Ranked& b) { return a.key() > b.key(); });

  for (std::size_t i = 0; i < order.size(); ++i) {
    const Demand& demand = *order[i].demand;
    if (i > 0 && order[i].key() == order[i - 1].key()) {
      shapes_.back().left += demand.count;
      continue;
    }
    shapes_.push_back({&demand, dimensions.needs(demand), demand.count});
    for (const auto& [dimension, amount] : shapes_.back().needs) ++wanted_[dimension];
  }
  open_ = shapes_.size();
  floors_.resize((shapes_.size() + block_size - 1) / block_size);
  for (std::size_t block = 0; block < floors_.size(); ++block) summarize(block);
}

void Backlog::summarize(std::size_t block) {
  std::optional<Needs>& floor = floors_[block];
  floor.reset();
  for (auto i = block * block_size; i < std::min((block + 1) * block_size, shapes_.size()); ++i) {
    const Shape& shape = shapes_[i];
    if (shape.left == 0) continue;
    if (!floor) floor = shape.needs;
    for (auto& least : *floor) {
      const auto own = std::find_if(shape.needs.begin(), shape.needs.end(),
                                    [&](const auto& need) { return need.first == least.first; });
      least.second = own == shape.needs.end() ? 0 : std::min(least.second, own->second);
    }
  }
}

template <class OnTaken>
bool Backlog::fill(Room& room, const OnTaken& on_taken) const {
  bool took = false;
  for (std::size_t block = 0; block < floors_.size(); ++block) {
    const std::optional<Needs>& floor = floors_[block];
    if (!floor || !fits(*floor, room)) continue;
    for (auto i = block * block_size; i < std::min((block + 1) * block_size, shapes_.size()); ++i) {
      const Shape& shape = shapes_[i];
      if (shape.left == 0 || !fits(shape.needs, room)) continue;
      auto count = static_cast<double>(shape.left);
      for (const auto& [dimension, amount] : shape.needs) {
        count = std::min(count, std::floor(room[dimension] / amount));
      }
      take(room, shape.needs, static_cast<long>(count));
      on_taken(i, static_cast<long>(count));
      took = true;
      if (!fits(*floor, room)) break;
    }
  }
  return took;
}

bool Backlog::place(Room& room) {
  std::vector<std::size_t> changed;
  const bool took = fill(room, [&](std::size_t i, long count) {
    if ((shapes_[i].left -= count) > 0) return;
    --open_;
    for (const auto& [dimension, amount] : shapes_[i].needs) --wanted_[dimension];
    if (changed.empty() || changed.back() != i / block_size) changed.push_back(i / block_size);
  });
  for (const std::size_t block : changed) summarize(block);
  return took;
}

bool Backlog::try_out(Room& room) const {
  return fill(room, [](std::size_t, long) {});
}

}  // namespace clusterhost::scale
