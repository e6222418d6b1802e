// The "mock" plugin: a sound provider behind a layer that spoils it on demand.
//   MOCK_FLAW=NAME           breaks one rule of the contract
//   MOCK_FAULT=KIND:METHOD   misbehaves as a program
#include <sys/resource.h>
#include <unistd.h>

#include <clusterhost/wire.hpp>
#include <functional>
#include <random>
#include <set>

#include "mock.hpp"

using namespace clusterhost::sdk;

namespace {

const clusterhost_host* the_host = nullptr;
void* sound = nullptr;

std::string variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

void write(const clusterhost_reply* reply, const std::string& text) {
  reply->write(reply->context, text.data(), text.size());
}

/// The sound provider's reply.
Json ask(const std::string& method, const Json& request) {
  std::string text;
  const clusterhost_reply reply{&text, [](void* to, const char* data, std::size_t size) {
                                  static_cast<std::string*>(to)->append(data, size);
                                }};
  detail::call(sound, method.c_str(), request.dump().c_str(), &reply);
  return Json::parse(text);
}

Json refusal(const char* code) { return {{"error", {{"code", code}, {"message", "no"}}}}; }
Json all_nodes() { return ask("list", {{"filter", Json::object()}}); }

void hang_if_cancelled() {
  while (the_host->cancelled(the_host->context) != 0) pause();
}

/// The nodes for which `same` holds between their cluster's name and the one asked for.
Json list_by_name(Json request, const std::function<bool(std::string, std::string)>& same) {
  const std::string wanted = request["filter"][tag::cluster];
  request["filter"].erase(tag::cluster);
  Json nodes = Json::array();
  const Json reply = ask("list", request);
  for (const Json& node : reply.at("nodes")) {
    if (same(node["tags"][tag::cluster], wanted)) nodes.push_back(node);
  }
  return {{"nodes", nodes}};
}

/// A flaw that changes the request, or else answers it.
std::optional<Json> before(const std::string& flaw, const std::string& method, Json& request) {
  static std::set<Json> seen;
  const auto is = [&](const char* name, const char* in) { return flaw == name && method == in; };

  if (flaw == "takes-any-method" && method.starts_with("clusterhost")) return Json::object();
  if (is("trusts-the-file", "validate")) request["file"]["provider"]["style"].get<std::string>();
  if (is("refuses-new-fields", "list") && request.size() > 1) return refusal("invalid");
  if (is("prepares-in-doctor", "doctor")) ask("prepare", Json::object());
  if (is("launches-in-doctor", "doctor")) request["launches"][0]["node_config"]["network"] = "any";
  if (is("launches-in-preview", "preview") || is("launches-in-doctor", "doctor")) {
    // Past the throttling, and past the listings that leave a new node out.
    for (int i = 0; i < 8; ++i) {
      i < 2 ? ask("launch", request["launches"][0]) : all_nodes();
    }
  }
  if (is("launches-too-many", "launch")) request["count"] = request["count"].get<int>() + 1;
  if (is("launches-too-few", "launch")) request["count"] = 1;
  if (is("tags-later", "launch")) request["tags"] = Json::object();
  if (is("shortens-tags", "launch")) request["tags"]["clusterhost-check"] = "a_b-";
  if (is("ignores-tokens", "launch")) request["token"] = std::to_string(std::random_device()());
  if (is("drops-keys", "launch")) request.erase("public_keys");
  if (is("never-withdraws", "authorize") && request.value("public_key", "").empty())
    return Json::object();
  if (is("filters-by-cluster-alone", "list")) {
    request["filter"] = {{tag::cluster, request["filter"][tag::cluster]}};
  }
  if (is("claims-every-node", "list")) {
    Json reply = all_nodes();
    for (Json& node : reply["nodes"]) node["tags"].update(request["filter"]);
    return reply;
  }
  if (is("matches-prefixes", "list")) {
    return list_by_name(request, [](auto name, auto wanted) { return name.starts_with(wanted); });
  }
  if (is("ignores-case", "list")) {
    return list_by_name(request, [](auto name, auto wanted) {
      return strcasecmp(name.c_str(), wanted.c_str()) == 0;
    });
  }
  if (is("remembers-in-memory", "launch")) seen.insert("launched");
  if (is("remembers-in-memory", "list") && seen.empty()) return Json{{"nodes", Json::array()}};
  if (is("replaces-tags", "set_tags")) {
    for (Json& change : request["changes"]) change["tags"].emplace(tag::name, "");
  }
  if (is("tags-every-node", "set_tags")) {
    const Json tags = request["changes"][0]["tags"];
    const Json all = all_nodes();
    for (const Json& node : all["nodes"]) {
      request["changes"].push_back({{"id", node["id"]}, {"tags", tags}});
    }
  }
  if (is("ignores-cancellation", "list")) {
    usleep(20'000);
    hang_if_cancelled();
  }
  if (is("never-stops", "stop") || is("never-terminates", "terminate")) return Json::object();
  if (is("terminates-all", "terminate") && request["ids"].dump().starts_with("[\"m")) {
    const Json all = all_nodes();
    for (const Json& node : all["nodes"]) request["ids"].push_back(node["id"]);
  }
  static Json own_name;
  if (flaw.starts_with("terminates-strangers") && method == "list")
    own_name = request["filter"].value(tag::cluster, own_name);
  if (flaw.starts_with("terminates-strangers") && method == "terminate") {
    const Json all = all_nodes();
    const std::size_t asked = request["ids"].size();
    for (const Json& node : all["nodes"]) {
      if (node["tags"][tag::cluster] != own_name) request["ids"].push_back(node["id"]);
    }
    if (flaw.ends_with("-and-fails") && request["ids"].size() > asked) {
      ask(method, request);
      return refusal("invalid");
    }
  }
  if (is("refuses-unknown-ids", "terminate") && request["ids"].dump().starts_with("[\"cluster")) {
    return Json{{"failures", {{request["ids"][0], refusal("not_found")["error"]}}}};
  }
  if ((is("terminates-once", "terminate") || is("cleans-up-once", "cleanup")) &&
      !seen.insert(request).second) {
    return refusal("not_found");
  }
  return std::nullopt;
}

/// A flaw that changes a successful reply.
void after(const std::string& flaw, const std::string& method, Json& reply) {
  const auto is = [&](const char* name, const char* in) { return flaw == name && method == in; };
  const auto set_in_each = [&](const char* list, const char* pointer, const Json& value) {
    for (Json& item : reply[list]) item[Json::json_pointer(pointer)] = value;
  };

  if (is("keeps-without-stop", "describe")) reply["capabilities"]["keep_stopped"] = true;
  if (is("has-two-heads", "node_types"))
    reply["node_types"].push_back({{"name", "b"}, {"head", true}});
  if (is("has-no-remedy", "doctor")) set_in_each("checks", "/outcome", "failed");
  if (is("prepares-anew", "prepare")) set_in_each("node_configs", "/id", std::random_device()());
  if (is("owes-cpus", "machine_types")) set_in_each("machine_types", "/resources/CPU", -1);
  if (is("offers-no-cpus", "offers")) set_in_each("offers", "/resources/CPU", 0);
  if (is("ignores-the-market", "offers")) set_in_each("offers", "/spot", false);
  if (is("configures-anew", "configure")) reply["provider"]["id"] = std::random_device()();
  if (is("never-boots", "list")) set_in_each("nodes", "/state", "pending");
  if (is("numbers-hosts-alike", "list")) set_in_each("nodes", "/host_index", 0);
  if (is("prices-anything", "prices")) set_in_each("prices", "/per_hour", 0);
  if (is("names-another-machine", "list")) set_in_each("nodes", "/machine_type", "large");
  if (is("has-no-addresses", "list")) set_in_each("nodes", "/internal_ip", "");
  if (is("has-one-address", "list")) set_in_each("nodes", "/internal_ip", "127.0.0.1");
  if (is("hides-a-capability", "list")) set_in_each("nodes", "/external_ip", "127.0.0.1");
  if (is("never-ready", "list")) set_in_each("nodes", "/tags/ray-node-status", "waiting");
  if (is("finds-silently", "find") || is("tags-silently", "set_tags")) reply.erase("failures");
  if (is("discovers-its-own", "discover")) reply["clusters"].clear();
  if (is("discovers-labels", "discover")) {
    for (Json& cluster : reply["clusters"]) {
      cluster["name"] = "check";
      for (Json& node : cluster["nodes"]) node["tags"]["ray-cluster-name"] = "check";
    }
  }
  if (is("invents-addresses", "addresses")) reply["addresses"]["other"] = "127.0.0.1";
  if (is("drops-input", "connect")) {
    set_in_each("access", "/argv", {"sh", "-c", "\"$@\" </dev/null", "-"});
  }
  if (is("never-lets-in", "connect")) set_in_each("access", "/not_yet", "the agent is starting");
  if (is("hops-to-nothing", "connect")) {
    set_in_each("access", "/argv", Json::array());
    set_in_each("access", "/via/host", "127.0.0.1");
  }
  if (is("kills-daemons", "connect")) {
    for (Json& access : reply["access"]) {
      for (const char* word : {"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"}) {
        access["argv"].push_back(word);
      }
    }
  }
  if (is("leaks-processes", "connect")) set_in_each("access", "/argv/1", "--");
  if (is("gives-no-reason", "set_tags")) set_in_each("failures", "/message", "");
  if (is("commits-at-once", "terminate")) ask("commit", Json::object());
}

/// True if the call has had all the reply that it will get.
bool misbehave(const std::string& method, const clusterhost_reply* reply) {
  const auto is = [&](const std::string& kind) {
    return variable("MOCK_FAULT") == kind + ":" + method;
  };
  if (is("throw")) throw std::logic_error("a bug");
  if (is("exit")) _exit(0);
  if (is("crash")) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    std::abort();
  }
  while (is("hang")) pause();
  if (is("oversized")) {
    write(reply, R"({"nodes": [], "padding": ")");
    for (int i = 0; i < 300; ++i) write(reply, std::string(1 << 20, 'x'));
    write(reply, "\"}");
    return true;
  }
  const std::map<std::string, std::string> replies{
      {"silent", ""},
      {"cut-short", R"({"nodes": [)"},
      {"not-an-object", "[]"},
      {"empty-object", "{}"},
      {"not-utf8", "{\"nodes\": [{\"id\": \"\xff\"}]}"},
      {"deep", R"({"nodes": [{"id": "a", "details": )" + std::string(200'000, '[') +
                   std::string(200'000, ']') + "}]}"},
      {"wrong-type", R"({"nodes": "none", "failures": 1})"},
      {"no-id", R"({"nodes": [{"state": "failed"}]})"},
      {"unknown-state", R"({"nodes": [{"id": "a", "state": "asleep"}]})"},
      {"unknown-code", R"({"error": {"code": "oops", "message": "no"}})"}};
  for (const auto& [kind, text] : replies) {
    if (!is(kind)) continue;
    write(reply, text);
    return true;
  }
  return false;
}

void* open_mock(const clusterhost_host* host, const char* request, const clusterhost_reply* reply) {
  if (misbehave("open", reply)) return nullptr;
  if (variable("MOCK_FLAW") == "needs-config" &&
      !Json::parse(request)["provider"].contains("style")) {
    write(reply, refusal("invalid").dump());
    return nullptr;
  }
  the_host = host;
  return sound = detail::open(make_mock, host, request, reply);
}

void call_mock(void*, const char* method, const char* text, const clusterhost_reply* reply) {
  try {
    if (!variable("MOCK_FAULT").empty() && misbehave(method, reply)) return;
    const std::string flaw = variable("MOCK_FLAW");
    Json request = Json::parse(text);
    std::optional<Json> answer = before(flaw, method, request);
    if (!answer) answer = ask(method, request);
    if (!answer->contains("error")) after(flaw, method, *answer);
    write(reply, answer->dump());
  } catch (const std::exception& error) {
    write(reply, Json{{"fault", error.what()}}.dump());
  }
}

void close_mock(void* instance) {
  if (variable("MOCK_FLAW") == "ignores-cancellation") hang_if_cancelled();
  detail::close(instance);
}

}  // namespace

CLUSTERHOST_MANIFEST("mock", "1.2.3", "mock");

extern "C" const clusterhost_provider* clusterhost_provider_v1() {
  static const clusterhost_provider table{sizeof(table), open_mock, call_mock, close_mock};
  return &table;
}
