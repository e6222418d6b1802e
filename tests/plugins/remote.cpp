// The "remote" plugin: passes each call to the server at `provider.url`, where a test answers it.
#include <clusterhost/http.hpp>
#include <clusterhost/wire.hpp>

using namespace clusterhost::sdk;

namespace {

struct Remote {
  Context context;
  http::Client client{context};
};

void send(const clusterhost_reply* reply, const std::string& text) {
  reply->write(reply->context, text.data(), text.size());
}

void* open_remote(const clusterhost_host* host, const char* request,
                  const clusterhost_reply* reply) {
  send(reply, "{}");
  return new Remote{{Json::parse(request).get<Cluster>(), host}};
}

void call_remote(void* instance, const char* method, const char* request,
                 const clusterhost_reply* reply) {
  Remote& remote = *static_cast<Remote*>(instance);
  const std::string url = remote.context.cluster().provider.value("url", "");
  try {
    send(reply,
         remote.client.send({.method = "POST", .url = url + "/" + method, .body = request}).body);
  } catch (const Error& error) {
    send(reply, to_text({{"error", error.failure()}}));
  }
}

}  // namespace

CLUSTERHOST_MANIFEST("remote", "1.0.0", "remote");

extern "C" const clusterhost_provider* clusterhost_provider_v1() {
  static const clusterhost_provider table{
      sizeof(table), open_remote, call_remote,
      [](void* instance) { delete static_cast<Remote*>(instance); }};
  return &table;
}
