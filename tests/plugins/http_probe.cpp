// Sends the requests on standard input through the SDK's HTTP client and prints what came of them.
// The call counts as cancelled once the file named by the first argument exists.
#include <unistd.h>

#include <clusterhost/http.hpp>
#include <clusterhost/wire.hpp>
#include <iostream>

using namespace clusterhost::sdk;

namespace {

http::Request read_request(const Json& json) {
  http::Request request;
  request.method = json.value("method", request.method);
  request.url = json.at("url");
  request.headers = json.value("headers", request.headers);
  request.body = json.value("body", "");
  request.timeout = std::chrono::milliseconds(json.value("timeout_ms", 200'000));
  request.direct = json.value("direct", false);
  request.tls = {json.value("ca", ""), json.value("certificate", ""), json.value("key", "")};
  request.sigv4 = {json.value("scope", ""), "AKID", "SECRET"};
  request.max_response_bytes = json.value("limit", request.max_response_bytes);
  request.proxy = json.value("proxy", "");
  request.connect_to = json.value("connect_to", "");
  return request;
}

Json show(const http::Client::Result& result) {
  if (result.failure) return {{"failure", *result.failure}};
  const http::Response& response = result.response;
  Json shown{{"status", response.status},
             {"headers", response.headers},
             {"body", response.body},
             {"meaning", response.failure("")}};
  try {
    shown["json"] = response.json();
  } catch (const Error& error) {
    shown["json_failure"] = error.failure();
  }
  return shown;
}

}  // namespace

int main(int, char** argv) {
  const clusterhost_host host{
      sizeof(clusterhost_host), argv[1],
      [](void*, const char*, const char* request, const clusterhost_reply* reply) {
        std::cerr << request << '\n';
        reply->write(reply->context, "{}", 2);
      },
      [](void* path) { return access(static_cast<char*>(path), F_OK) == 0 ? 1 : 0; }};
  const Context context({}, &host);
  http::Client client(context);
  Json results = Json::array();
  for (const Json& batch : Json::parse(std::cin)) {
    std::vector<http::Request> requests;
    for (const Json& request : batch) requests.push_back(read_request(request));
    for (const auto& result : client.send_all(requests)) results.push_back(show(result));
  }
  std::cout << to_text(results);
}
