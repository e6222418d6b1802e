// The provider for pool.py, as docs/writing-a-provider.md builds it.
#include <clusterhost/http.hpp>
#include <clusterhost/provider.hpp>
#include <cstdlib>

namespace {

using namespace clusterhost::sdk;

Node to_node(const Json& machine) {
  return {.id = machine.at("id"),
          .state = machine.at("status") == "ready" ? State::running : State::pending,
          .tags = machine.at("labels"),
          .internal_ip = machine.at("address"),
          .details = machine.at("shell")};
}

/// The pool's own words, under the code that tells the host what to do.
Failure refusal(const http::Response& response) {
  const Json body = Json::parse(response.body, nullptr, false);
  Failure failure = response.failure("the pool answered HTTP " + std::to_string(response.status));
  if (body.contains("error") && body["error"].is_string()) failure.message = body["error"];
  if (response.status == 409) failure.code = Code::capacity;
  if (failure.code == Code::auth) failure.hint = "check POOL_TOKEN";
  return failure;
}

class Pool final : public Provider {
 public:
  explicit Pool(const Context& context) : context_(context), client_(context) {}

  Description describe() override {
    return {.capabilities = {.validate = true, .connect = true, .shares_computer = true},
            .config_keys = {{"url", "The pool's address, such as http://127.0.0.1:8750"}}};
  }

  std::vector<Problem> validate(const Json& file) override {
    std::vector<Problem> problems;
    if (!file.at("provider").value("url", Json()).is_string()) {
      problems.push_back({.path = {"provider", "url"}, .message = "the pool's url is needed"});
    }
    for (const auto& [name, type] : file.at("available_node_types").items()) {
      if (!type.at("node_config").value("size", Json()).is_string()) {
        problems.push_back({.path = {"available_node_types", name, "node_config"},
                            .message = "a machine needs a size",
                            .hint = "add size: small"});
      }
    }
    return problems;
  }

  std::vector<Node> list(const Tags& filter) override {
    std::string query = "/machines?";
    for (const auto& [key, value] : filter) {
      query += "label=" + http::escape(key + "=" + value) + "&";
    }
    std::vector<Node> nodes;
    for (Json after = ""; !after.is_null();) {
      const Json page = send(request("GET", query + "after=" + after.get<std::string>()));
      for (const Json& machine : page.at("machines")) nodes.push_back(to_node(machine));
      after = page.at("next");
    }
    return nodes;
  }

  Launched launch(const LaunchRequest& wanted) override {
    http::Request order = request("POST", "/machines",
                                  {{"count", wanted.count},
                                   {"size", wanted.node_config.value("size", Json())},
                                   {"labels", wanted.tags}});
    order.headers["Idempotency-Key"] = wanted.token;
    const Json answer = send(order);
    Launched launched;
    for (const Json& machine : answer.at("machines")) launched.nodes.push_back(to_node(machine));
    if (std::ssize(launched.nodes) < wanted.count) {
      launched.failures.push_back({Code::capacity, "the pool has no more free machines"});
    }
    return launched;
  }

  Failures set_tags(std::span<const TagChange> changes) override {
    std::vector<NodeId> ids;
    std::vector<http::Request> requests;
    for (const auto& [id, tags] : changes) {
      ids.push_back(id);
      requests.push_back(request("PATCH", "/machines/" + http::escape(id), {{"labels", tags}}));
    }
    return send_each(ids, requests);
  }

  Failures terminate(std::span<const NodeId> ids) override {
    std::vector<http::Request> requests;
    for (const auto& id : ids) {
      requests.push_back(request("DELETE", "/machines/" + http::escape(id)));
    }
    Failures failures = send_each(ids, requests);
    std::erase_if(failures, [](const auto& each) { return each.second.code == Code::not_found; });
    return failures;
  }

  std::map<NodeId, Access> connect(std::span<const Node> nodes) override {
    std::map<NodeId, Access> access;
    for (const Node& node : nodes) node.details.get_to(access[node.id].argv);
    return access;
  }

 private:
  http::Request request(std::string method, const std::string& path, const Json& body = {}) const {
    const char* token = std::getenv("POOL_TOKEN");
    if (!token) throw Error(Code::auth, "there is no token for the pool", "set POOL_TOKEN");
    return {.method = std::move(method),
            .url = context_.cluster().provider.value("url", "") + path,
            .headers = {{"Authorization", std::string("Bearer ") + token},
                        {"Content-Type", "application/json"}},
            .body = body.is_null() ? "" : body.dump()};
  }

  Json send(const http::Request& request) {
    const http::Response response = client_.send(request);
    if (!response.ok()) throw Error(refusal(response));
    return response.json();
  }

  /// Sends one request for each node, all at once.
  Failures send_each(std::span<const NodeId> ids, std::span<const http::Request> requests) {
    Failures failures;
    const auto results = client_.send_all(requests);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto& [response, failure] = results[i];
      if (!response.ok()) failures[ids[i]] = failure ? *failure : refusal(response);
    }
    return failures;
  }

  const Context& context_;
  http::Client client_;
};

}  // namespace

CLUSTERHOST_PROVIDER(Pool, "pool", "0.1.0")
