#include "scale/decision.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "scale/packing.hpp"

namespace clusterhost::scale {
namespace {

/// So many nodes of a type may always boot at once, whatever `upscaling_speed` says.
constexpr double least_burst = 5;
constexpr std::size_t no_unit = -1;

using Role = Unit::Role;

/// An offer in the demand's dimensions.
struct Kind {
  struct Amount {
    double capacity;
    std::optional<std::size_t> dimension;
  };

  const std::string& name;
  const Offer& offer;
  std::vector<Room> hosts;
  std::vector<Amount> amounts;  ///< Of its first host, which has the most.
  bool has_gpu = false;

  bool holds(const Needs& needs) const { return offer.most > 0 && fits(needs, hosts.front()); }
};

/// A host that there is or will be.
struct Bin {
  Room free;
  Room total;
  std::size_t unit = no_unit;
};

/// The cluster as it will be after the launches that have been decided so far.
struct Outlook {
  std::vector<Bin> bins;
  std::vector<int> workers;  ///< By kind.
  int all_workers = 0;
  std::set<std::size_t> needed;  ///< Units that waiting work is about to use.
};

/// Ray's order of merit: spares GPUs, has the resources asked for, and is used best. Then ours: is
/// known to be cheaper.
using Score = std::tuple<bool, int, double, double, double>;

class Decider {
 public:
  Decider(const Situation& situation, const Load& load)
      : situation_(situation), load_(load), dimensions_(load), gpu_(dimensions_.find("GPU")) {
    for (const auto& [name, offer] : situation.offers) add_kind(name, offer);
    now_.workers.resize(kinds_.size());
    reasons_.resize(kinds_.size());
    add_units();
  }

  Decision decide() {
    const std::vector<int> present = now_.workers;
    because([] { return "its minimum"; }, [&] { keep_minimums(); });
    because([] { return "to replace what is about to expire"; }, [&] { add_successors(present); });
    because([&] { return "requested: " + describe(load_.requested); }, [&] { meet_requests(); });
    for (const auto& group : load_.spreads) {
      because([&] { return "a placement group waits: " + describe(group); },
              [&] { spread(group); });
    }
    // Half a placement group is of no use, so groups escape the throttle like all of the above.
    std::vector<int> urgent = now_.workers;
    if (!load_.grouped.empty()) {
      Outlook for_groups = now_;
      serve(for_groups, Backlog(dimensions_, {&load_.grouped}), &Bin::free);
      urgent = for_groups.workers;
    }
    const Backlog work(dimensions_, {&load_.grouped, &load_.demand});
    because([&] { return "waiting: " + describe(first_few(work)); },
            [&] { set_aside(serve(now_, work, &Bin::free)); });

    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      const int count = std::min(now_.workers[k] - present[k],
                                 std::max(burst(kinds_[k].name), urgent[k] - present[k]));
      if (count > 0) decision_.launches[kinds_[k].name] = {count, join(reasons_[k], "; ")};
    }
    choose_spare();
    choose_idle();
    return std::move(decision_);
  }

 private:
  void add_kind(const std::string& name, const Offer& offer) {
    Kind kind{name, offer};
    for (std::size_t i = 0; i < offer.hosts.size(); ++i) {
      kind.hosts.push_back(dimensions_.room(offer.hosts[i], offer.labels_of(i)));
    }
    for (const auto& [resource, amount] : offer.hosts.front()) {
      if (amount >= 1) kind.amounts.push_back({amount, dimensions_.find(resource)});
      kind.has_gpu = kind.has_gpu || (resource == "GPU" && amount > 0);
    }
    kinds_.push_back(std::move(kind));
  }

  /// Busy units are filled first, so that idle ones are left free to go. Queued ones come last.
  void add_units() {
    const auto& units = situation_.units;
    by_idleness_.resize(units.size());
    std::iota(by_idleness_.begin(), by_idleness_.end(), 0);
    std::stable_sort(by_idleness_.begin(), by_idleness_.end(), [&](std::size_t a, std::size_t b) {
      return std::tuple(!units[a].head, units[a].queued, units[a].idle_seconds) <
             std::tuple(!units[b].head, units[b].queued, units[b].idle_seconds);
    });
    for (const std::size_t index : by_idleness_) {
      const Unit& unit = units[index];
      for (const auto& host : unit.hosts) {
        if (unit.role == Role::expiring) break;
        now_.bins.push_back({dimensions_.room(host.free, host.labels),
                             dimensions_.room(host.total, host.labels), index});
      }
      const auto offer = situation_.offers.find(unit.type);
      if (unit.head || offer == situation_.offers.end()) continue;
      ++now_.workers[std::distance(situation_.offers.begin(), offer)];
      ++now_.all_workers;
    }
  }

  /// Gives the reason to each type that `step` adds to.
  template <class Reason, class Step>
  void because(const Reason& reason, const Step& step) {
    const std::vector<int> before = now_.workers;
    step();
    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      if (now_.workers[k] > before[k] && reasons_[k].size() < 4) reasons_[k].push_back(reason());
    }
  }

  static Demands first_few(const Backlog& backlog) {
    Demands demands;
    for (const auto& shape : backlog.shapes()) {
      demands.push_back(demands.size() < 8 ? *shape.demand : Demand{});
      demands.back().count = shape.left;
    }
    return demands;
  }

  bool may_add(const Outlook& outlook, std::size_t k) const {
    return !kinds_[k].offer.resting && outlook.workers[k] < kinds_[k].offer.most &&
           outlook.all_workers < situation_.max_workers;
  }

  void add(Outlook& outlook, std::size_t k) const {
    for (const Room& host : kinds_[k].hosts) outlook.bins.push_back({host, host});
    ++outlook.workers[k];
    ++outlook.all_workers;
  }

  void keep_minimums() {
    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      const Offer& offer = kinds_[k].offer;
      // The place of a resting type's minimum is kept for it.
      if (offer.resting) now_.all_workers += std::max(offer.least - now_.workers[k], 0);
      while (!offer.resting && now_.workers[k] < offer.least) add(now_, k);
    }
  }

  /// Only where the maxima leave room. Otherwise a successor comes once the old one has gone.
  void add_successors(const std::vector<int>& present) {
    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      int expiring = 0;
      int lacking = 0;
      for (const auto& unit : situation_.units) {
        if (unit.type != kinds_[k].name) continue;
        expiring += unit.role == Role::expiring;
        lacking += unit.lacks_successor;
      }
      const int wanted = std::max(kinds_[k].offer.least + expiring, present[k] + lacking);
      while (now_.workers[k] < wanted && may_add(now_, k)) add(now_, k);
    }
  }

  void meet_requests() {
    set_aside(serve(now_, Backlog(dimensions_, {&load_.requested}), &Bin::total));
  }

  std::optional<Score> score(const Kind& kind, const Backlog& backlog) const {
    Room left = kind.hosts.front();
    if (kind.amounts.empty() || !backlog.try_out(left)) return std::nullopt;
    int matches = 0;
    double least = HUGE_VAL;
    double sum = 0;
    for (const auto& [capacity, dimension] : kind.amounts) {
      double used = 0;
      if (dimension) {
        const double all = kind.hosts.front()[*dimension];
        used = (all - left[*dimension]) / all;
        matches += backlog.wants(*dimension);
      }
      const double merit = capacity * std::pow(used, 3);
      least = std::min(least, merit);
      sum += merit;
    }
    const bool spares_gpus = !kind.has_gpu || (gpu_ && backlog.wants(*gpu_));
    return Score(spares_gpus, matches, least, sum / kind.amounts.size(),
                 -kind.offer.price_per_hour.value_or(HUGE_VAL));
  }

  /// Whether some bundle that is left fits this type and none without GPUs. `next` is where the
  /// last search ended.
  bool deserves_gpus(const Kind& kind, const Backlog& backlog, std::size_t& next) const {
    for (; next < backlog.shapes().size(); ++next) {
      const Backlog::Shape& shape = backlog.shapes()[next];
      const auto is_cheaper = [&](const Kind& it) { return !it.has_gpu && it.holds(shape.needs); };
      if (shape.left > 0 && kind.holds(shape.needs) &&
          std::none_of(kinds_.begin(), kinds_.end(), is_cheaper)) {
        return true;
      }
    }
    return false;
  }

  /// Adds one unit of the best type for the backlog. False if there is none.
  bool add_best(Outlook& outlook, const Backlog& backlog, std::vector<std::size_t>& cursors) const {
    std::optional<std::pair<Score, std::size_t>> best;
    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      const Kind& kind = kinds_[k];
      if (!may_add(outlook, k)) continue;
      if (kind.has_gpu && !deserves_gpus(kind, backlog, cursors[k])) continue;
      const auto merit = score(kind, backlog);
      if (merit && (!best || *merit >= best->first)) best.emplace(*merit, k);
    }
    if (best) add(outlook, best->second);
    return best.has_value();
  }

  /// Fills each bin's `room` in turn, adds bins for the rest, and returns what is left even then.
  Backlog serve(Outlook& outlook, Backlog backlog, Room Bin::*room) const {
    std::vector<std::size_t> cursors(kinds_.size());
    for (std::size_t i = 0; !backlog.empty(); ++i) {
      if (i == outlook.bins.size() && !add_best(outlook, backlog, cursors)) break;
      Room left = outlook.bins[i].*room;
      if (backlog.place(left)) outlook.needed.insert(outlook.bins[i].unit);
      if (room == &Bin::free) outlook.bins[i].free = std::move(left);
    }
    return backlog;
  }

  /// Gives each bundle a host of its own, or else changes nothing.
  void spread(const Demands& group) {
    const Backlog bundles(dimensions_, {&group});
    const auto before = std::tuple(now_.bins.size(), now_.workers, now_.all_workers);
    std::map<std::size_t, const Needs*> taken;
    for (const auto& shape : bundles.shapes()) {
      const Demands one{{shape.demand->resources, 1, shape.demand->labels}};
      const Backlog single(dimensions_, {&one});
      std::vector<std::size_t> cursors(kinds_.size());
      long left = shape.left;
      for (std::size_t i = 0; left > 0; ++i) {
        if (i == now_.bins.size() && !add_best(now_, single, cursors)) {
          now_.bins.resize(std::get<0>(before));
          std::tie(std::ignore, now_.workers, now_.all_workers) = before;
          return set_aside(bundles);
        }
        if (fits(shape.needs, now_.bins[i].free)) left -= taken.emplace(i, &shape.needs).second;
      }
    }
    for (const auto& [i, needs] : taken) {
      take(now_.bins[i].free, *needs, 1);
      now_.needed.insert(now_.bins[i].unit);
    }
  }

  void set_aside(const Backlog& backlog) {
    for (const auto& shape : backlog.shapes()) {
      if (shape.left == 0) continue;
      const bool is_feasible =
          std::any_of(kinds_.begin(), kinds_.end(),
                      [&](const Kind& kind) { return kind.holds(shape.needs); }) ||
          std::any_of(now_.bins.begin(), now_.bins.end(),
                      [&](const Bin& bin) { return fits(shape.needs, bin.total); });
      (is_feasible ? decision_.held_back : decision_.infeasible)
          .push_back({shape.demand->resources, shape.left, shape.demand->labels});
    }
  }

  /// How many more of this type `upscaling_speed` allows to boot now.
  int burst(const std::string& type) const {
    int running = 0;
    int booting = 0;
    for (const auto& unit : situation_.units) {
      if (unit.type == type) ++(unit.booting ? booting : running);
    }
    const double allowed = situation_.upscaling_speed * std::max(running, 1);
    return static_cast<int>(std::clamp(allowed, least_burst, 1e9)) - booting;
  }

  static bool counts_for_minimum(const Unit& unit) {
    return !unit.head && !unit.hosts.empty() && unit.role != Role::expiring;
  }

  /// By type, the workers that count towards its minimum.
  std::map<std::string, int> count_serving(bool with_queued) const {
    std::map<std::string, int> serving;
    for (const auto& unit : situation_.units) {
      serving[unit.type] += counts_for_minimum(unit) && (with_queued || !unit.queued);
    }
    return serving;
  }

  void choose_spare() {
    auto serving = count_serving(true);
    for (auto index = by_idleness_.rbegin(); index != by_idleness_.rend(); ++index) {
      const Unit& unit = situation_.units[*index];
      if (!unit.queued || unit.head || unit.role == Role::successor ||
          now_.needed.contains(*index) ||
          serving[unit.type] <= situation_.offers.at(unit.type).least) {
        continue;
      }
      --serving[unit.type];
      decision_.spare.push_back(*index);
    }
  }

  void choose_idle() {
    auto serving = count_serving(false);
    for (auto index = by_idleness_.rbegin(); index != by_idleness_.rend(); ++index) {
      const Unit& unit = situation_.units[*index];
      const auto offer = situation_.offers.find(unit.type);
      const int counted = counts_for_minimum(unit);
      if (unit.head || unit.booting || !unit.idle_seconds || offer == situation_.offers.end() ||
          *unit.idle_seconds < offer->second.idle_timeout_s || now_.needed.contains(*index) ||
          unit.role == Role::successor || serving[unit.type] - counted < offer->second.least) {
        continue;
      }
      serving[unit.type] -= counted;
      decision_.idle.push_back(*index);
    }
  }

  const Situation& situation_;
  const Load& load_;
  Dimensions dimensions_;
  std::optional<std::size_t> gpu_;
  std::vector<Kind> kinds_;  ///< By name, so that the last of equals is the greatest, as in Ray.
  std::vector<std::size_t> by_idleness_;
  Outlook now_;
  std::vector<Strings> reasons_;
  Decision decision_;
};

}  // namespace

Decision decide(const Situation& situation, const Load& load) {
  return Decider(situation, load).decide();
}

}  // namespace clusterhost::scale
