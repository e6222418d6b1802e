// Reads situations as lines of JSON, and prints the launches for each and how long it took.
#include <iostream>

#include "scale/decision.hpp"

int main() {
  using namespace clusterhost;
  for (std::string line; std::getline(std::cin, line);) {
    const Json given = Json::parse(line);
    scale::Situation situation{.max_workers = given["max_workers"],
                               .upscaling_speed = given["upscaling_speed"]};
    for (const auto& [name, type] : given["types"].items()) {
      situation.offers[name] = {.hosts = {type["resources"].get<sdk::Resources>()},
                                .least = type["min_workers"],
                                .most = type["max_workers"]};
    }
    for (const Json& node : given["nodes"]) {
      const std::string type = node["type"];
      situation.units.push_back(
          {type, type == "head", false, {{situation.offers[type].hosts[0], node["free"]}}});
    }
    scale::Load load;
    for (const Json& bundle : given["demand"]) load.demand.push_back({bundle});

    const auto start = std::chrono::steady_clock::now();
    const scale::Decision decision = decide(situation, load);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    Json launches = Json::object();
    for (const auto& [type, launch] : decision.launches) launches[type] = launch.count;
    std::cout << Json{{"launches", launches}, {"seconds", took.count()}} << '\n';
  }
}
