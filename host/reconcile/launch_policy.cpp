#include "reconcile/launch_policy.hpp"

#include <algorithm>

#include "config/type_names.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace clusterhost {
namespace {

using sdk::Code;
using Kind = Outcome::Kind;

constexpr int most_tries = 3;
constexpr int most_refused_relaunches = 8;  // Some minutes, with a job's back-off.
constexpr auto zone_rest = 5min;
constexpr auto shortage_memory = 1min;

using Shortages = std::map<int, ProviderError>;

bool any_has(const Shortages& shortages, Code code) {
  return std::ranges::any_of(shortages,
                             [&](const auto& each) { return each.second.failure().code == code; });
}

/// With what each choice answered.
Error sum_up(const Shortages& shortages) {
  const ProviderError& first = shortages.begin()->second;
  if (shortages.size() == 1) return first;
  std::string message = "neither node_config nor an alternative can be had";
  for (const auto& [choice, error] : shortages) {
    message += fmt::format("\n  {}: {}",
                           choice == 0 ? "node_config" : fmt::format("alternative {}", choice),
                           join(split(error.what(), '\n'), "; "));
  }
  return Error(message, first.hint());
}

}  // namespace

Strings LaunchPolicy::zones_to_avoid(const std::string& type, int choice) const {
  Strings zones;
  if (!books_.contains(type) || !books_.at(type).empty_zones.contains(choice)) return zones;
  for (const auto& [zone, since] : books_.at(type).empty_zones.at(choice)) {
    if (Clock::now() - since < zone_rest) zones.push_back(zone);
  }
  return zones;
}

void LaunchPolicy::allow(const std::string& type, std::set<int> alternatives) {
  books_[type].alternatives = std::move(alternatives);
}

int LaunchPolicy::choice(const std::string& type) const {
  if (!books_.contains(type) || books_.at(type).shortages.empty()) return 0;
  const Book& book = books_.at(type);
  const auto next = book.alternatives.upper_bound(book.shortages.rbegin()->first);
  return next == book.alternatives.end() ? 0 : *next;
}

std::string LaunchPolicy::shortage(const std::string& type) const {
  if (!books_.contains(type)) return "";
  Strings words;
  if (any_has(books_.at(type).shortages, Code::capacity)) words.emplace_back("capacity");
  if (any_has(books_.at(type).shortages, Code::invalid)) words.emplace_back("quota");
  return join(words, "-");
}

// Once all have been tried, a place in line is the best that can be had.
bool LaunchPolicy::may_pass_over(const std::string& type, int choice) const {
  if (!books_.contains(type)) return false;
  const Book& book = books_.at(type);
  return !book.error && !book.has_tried_all &&
         book.alternatives.upper_bound(choice) != book.alternatives.end();
}

// A launch that lacked capacity for only some is followed by one of the same choice, which other
// zones may serve.
void LaunchPolicy::note_launch(const std::string& type, int count, const sdk::Launched& launched,
                               int choice) {
  Book& book = books_[type];
  book.retries = 0;
  book.obstacle = Kind::reached;
  const auto made = std::max<long>(launched.accepted,
                                   std::ranges::count(launched.nodes, 0, &sdk::Node::host_index));
  const sdk::Failure* quota = nullptr;
  for (const auto& failure : launched.failures) {
    if (!failure.zone.empty()) book.empty_zones[choice][failure.zone] = Clock::now();
    if (made < count && may_pass(failure.code)) book.obstacle = Kind::no_capacity;
    if (failure.code == Code::invalid && failure.quota) {
      quota = &failure;
      continue;
    }
    if (failure.code == Code::invalid && book.obstacle == Kind::reached) {
      book.obstacle = Kind::launch_refused;
    }
    if (failure.code == Code::invalid || failure.code == Code::auth) {
      give_up(type, Error(failure.message, failure.hint));
    }
  }
  if (quota && made < count && !book.error) note_shortage(type, {quota->message, *quota}, choice);
}

void LaunchPolicy::note_failure(const std::string& type, const Error& error, int choice) {
  Book& book = books_[type];
  book.obstacle = dynamic_cast<const PluginFault*>(&error) ? Kind::plugin_fault : Kind::reached;
  const auto* refusal = dynamic_cast<const ProviderError*>(&error);
  if (!refusal) return give_up(type, error);

  const sdk::Failure& failure = refusal->failure();
  if (!failure.zone.empty()) book.empty_zones[choice][failure.zone] = Clock::now();
  if (is_shortage(failure)) return note_shortage(type, *refusal, choice);
  if (may_pass(failure.code)) book.obstacle = Kind::no_capacity;
  if (failure.code == Code::invalid) book.obstacle = Kind::launch_refused;
  // A launch of unknown outcome is safe to ask for again once a listing has shown what became of
  // it.
  retry_or_give_up(type, error, failure.code == Code::unavailable && !has_tokens_);
}

void LaunchPolicy::note_shortage(const std::string& type, const ProviderError& error, int choice) {
  Book& book = books_[type];
  const bool is_news = book.shortages.insert_or_assign(choice, error).second;
  book.short_at = Clock::now();
  if (any_has(book.shortages, Code::capacity)) book.obstacle = Kind::no_capacity;
  if (book.obstacle == Kind::reached) book.obstacle = Kind::no_quota;
  if (const int next = this->choice(type); next > 0) {
    if (is_news) log::warning("{}; trying alternative {}", error.what(), next);
    return;
  }
  const Shortages all = std::exchange(book.shortages, {});
  // We began in the middle, as with the launch of a run that was killed.
  if (!all.contains(0)) return log::warning("{}; trying node_config", error.what());
  book.has_tried_all = true;
  // A cloud's capacity comes and goes.
  retry_or_give_up(type, sum_up(all), std::ranges::any_of(all, [](const auto& each) {
                     const sdk::Failure& failure = each.second.failure();
                     return failure.code == Code::capacity && failure.max_tries == 0;
                   }));
}

void LaunchPolicy::retry_or_give_up(const std::string& type, const Error& why, bool is_retried) {
  Book& book = books_[type];
  if (!is_retried || ++book.retries > most_tries) return give_up(type, why);
  const Duration delay = back_off(book.retries, 1s, 30s);
  book.rests_until = Clock::now() + delay;
  log::warning("{}; trying again in {:.1f} s (retry {} of {})", why.what(), delay.count() / 1000.0,
               book.retries, most_tries);
}

void LaunchPolicy::note_loss(const std::string& type, const std::string& reason, int wanted) {
  Book& book = books_[type];
  if (++book.losses <= std::max(wanted, 2)) return;
  give_up(type,
          Error(fmt::format("{} were lost before they were ready; the last: {}",
                            counted(book.losses, "new node"), reason),
                "check that the image boots, and whether the provider is reclaiming the machines"));
}

// A command still launches the type's other nodes.
void LaunchPolicy::note_failed_start(const std::string& type, const Error& error) {
  if (on_rest_) give_up(type, error);
}

void LaunchPolicy::note_never_joined(const std::string& type, const std::string& reason) {
  Book& book = books_[type];
  if (book.error) return;  // Nodes that fail together count once.
  const bool is_hopeless = ++book.duds >= most_tries && !book.has_served;
  rest(type, Error("a new node was removed, since " + reason),
       is_hopeless ? std::nullopt : std::optional(back_off(book.duds * 2, 1s, 30min)));
}

void LaunchPolicy::note_took_work(const std::string& type) {
  Book& book = books_[type];
  book.has_served = true;
  book.has_tried_all = false;
  book.rests = book.duds = 0;
}

void LaunchPolicy::end_rests(Clock::time_point now) {
  for (auto& [type, book] : books_) {
    if (!book.error || now < book.rests_until) continue;
    static_cast<Standing&>(book) = {};
    book.retries = book.losses = 0;
    book.shortages.clear();
    book.has_tried_all = false;
  }
}

void LaunchPolicy::forget_shortages(Clock::time_point now) {
  for (auto& [type, book] : books_) {
    if (now - book.short_at > shortage_memory) book.shortages.clear();
  }
}

void LaunchPolicy::give_up(const std::string& type, const Error& why) {
  Book& book = books_[type];
  if (book.error) return;
  rest(type, why, on_rest_ ? std::optional(back_off(++book.rests, 10s, 5min)) : std::nullopt);
}

void LaunchPolicy::rest(const std::string& type, const Error& why, std::optional<Duration> delay) {
  books_[type].error = why;
  books_[type].rests_until = delay ? Clock::now() + *delay : Clock::time_point::max();
  if (!on_rest_) return;
  const std::string message = fmt::format(
      "launching no workers{} {}: {}", of_type(type),
      delay ? fmt::format("for {:.0f} s", delay->count() / 1000.0) : "until the next `up`",
      why.what());
  log::warning("{}", message);
  on_rest_(message);
}

RelaunchPolicy::Verdict RelaunchPolicy::judge(const Outcome& outcome, bool has_had_nodes,
                                              const std::function<bool()>& finds_loss) {
  const auto only_if = [](bool may_try, Verdict how) { return may_try ? how : Verdict::give_up; };
  uses_spot_ = uses_spot_ || std::ranges::any_of(outcome.nodes, &sdk::Node::spot);
  if (fails_over_ && outcome.has_failed_setup && !finds_loss()) return Verdict::give_up;
  if (outcome.kind == Kind::no_capacity) return Verdict::start_anew;
  if (outcome.kind == Kind::no_quota && fails_over_) return Verdict::start_anew;
  if (outcome.kind == Kind::busy) return Verdict::resume;
  if (outcome.kind == Kind::outlived_head) return Verdict::resume;  // Workers keep their places.
  if (outcome.kind == Kind::plugin_fault) {
    return only_if(++plugin_faults_ < most_tries, Verdict::start_anew);
  }
  // Spot machines may be lost any number of times. Others that keep dying have a wrong image.
  if (finds_loss()) return only_if(uses_spot_ || ++false_starts_ < most_tries, Verdict::start_anew);
  if (outcome.kind == Kind::connection_lost) return only_if(++cuts_ <= most_tries, Verdict::resume);
  // Nodes count against a quota for a while after they are gone.
  const bool is_refused = outcome.kind == Kind::no_quota || outcome.kind == Kind::launch_refused;
  return only_if(is_refused && has_had_nodes && ++refusals_ <= most_refused_relaunches,
                 Verdict::start_anew);
}

}  // namespace clusterhost
