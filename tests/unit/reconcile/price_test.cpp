#include <catch2/catch.hpp>

#include "fleet/cost.hpp"
#include "scale/decision.hpp"

using namespace clusterhost;

namespace {

scale::Offer offer(double cpus, std::optional<double> price) {
  return {.hosts = {{{"CPU", cpus}}}, .most = 5, .price_per_hour = price};
}

/// The types that are launched for one task of 4 CPUs.
std::string chosen(const scale::Offer& a, const scale::Offer& b) {
  scale::Load load;
  load.demand.push_back({{{"CPU", 4}}});
  std::string types;
  const scale::Situation situation{.offers = {{"a", a}, {"b", b}}, .max_workers = 5};
  for (const auto& [type, launch] : decide(situation, load).launches) types += type;
  return types;
}

}  // namespace

TEST_CASE("of two types that fit equally well, the cheaper is launched") {
  CHECK(chosen(offer(4, 0.1), offer(4, 0.2)) == "a");
  CHECK(chosen(offer(4, 0.2), offer(4, 0.1)) == "b");
  CHECK(chosen(offer(4, 0), offer(4, 0.1)) == "a");
}

TEST_CASE("an unknown price is not taken for a low one") {
  CHECK(chosen(offer(4, 99), offer(4, {})) == "a");
  CHECK(chosen(offer(4, {}), offer(4, 99)) == "b");
}

TEST_CASE("a better fit wins at any price") {
  CHECK(chosen(offer(4, 9), offer(16, 0.1)) == "a");
  CHECK(chosen(offer(4, {}), offer(16, 0.1)) == "a");
}

TEST_CASE("the dearer type serves while the cheaper cannot be had") {
  scale::Offer cheap = offer(4, 0.1);
  cheap.resting = true;
  CHECK(chosen(offer(4, 0.2), cheap) == "a");
}

TEST_CASE("a total is as old as its oldest price, and unknown with any of them") {
  Cost total;
  total += Cost{0.1, 2000} * 3;
  total += Cost{0.5};
  total += Cost{0, 1000};
  CHECK(total.json() == 0.8);
  CHECK(total.as_of == 1000);
  total += Cost{.per_hour = std::nullopt};
  total += Cost{1};
  CHECK(total.json().is_null());
}

TEST_CASE("no price is shown as zero that is not") {
  CHECK(dollars_text(0) == "$0.00");
  CHECK(dollars_text(0.00001) == "<$0.0001");
  CHECK(dollars_text(0.096) == "$0.096");
  CHECK(dollars_text(120) == "$120.00");
  CHECK(dollars_text(std::nullopt) == "unknown");
}

TEST_CASE("a machine is paid for unless it is known to be off or queued") {
  const sdk::Capabilities can{.queues = true};
  CHECK(is_billed(can, {.state = State::pending}));
  CHECK(is_billed(can, {.state = State::unreachable, .tags = {{tag::node_type, "a"}}}));
  CHECK_FALSE(is_billed(can, {.state = State::unreachable}));
  CHECK_FALSE(is_billed(can, {.state = State::pending, .queued = true}));
  CHECK_FALSE(is_billed(can, {.state = State::stopped}));
  CHECK_FALSE(is_billed({.prices = true}, {.state = State::failed}));
  CHECK(is_billed({}, {.state = State::failed}));
}
