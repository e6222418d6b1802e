#include "plugin/loader.hpp"

#include <clusterhost/provider.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <clusterhost/wire.hpp>
#include <csignal>
#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>

#include "plugin/protocol.hpp"
#include "support/error.hpp"
#include "support/fd.hpp"

namespace clusterhost {
namespace {

// The table may grow, and plugins that were built before must still load.
constexpr std::size_t first_table_size = offsetof(clusterhost_provider, close) + sizeof(void*);
constexpr const char* entry_point = "clusterhost_provider_v1";

std::atomic<bool> call_cancelled = false;

/// The host's next line. Nothing once it has gone.
std::optional<std::string> read_line() {
  std::string line;
  while (!line.ends_with('\n')) {
    const std::string data = read_some(protocol::requests_fd);
    if (data.empty()) return std::nullopt;
    line += data;
  }
  return line;
}

/// The value of the last field in one of the host's lines. A long request is not parsed twice.
std::string last_field(const std::string& line, std::string_view key) {
  const std::size_t start = line.find(key) + key.size();
  return line.substr(start, line.rfind('}') - start);
}

void send_fault(const std::string& cause) {
  write_all(protocol::replies_fd, sdk::to_text({{"fault", cause}}) + "\n");
}

/// Sends `start`, the plugin's text and a closing brace. The host would wait for the rest of a text
/// that is cut short, so that goes as null, which it refuses.
void send_wrapped(const std::string& start, const std::string& text) {
  try {
    protocol::Splitter splitter;
    splitter.feed(text);
    auto object = splitter.next();
    if (!object || splitter.has_more()) object = "null";
    write_all(protocol::replies_fd, object->insert(0, start).append("}\n"));
  } catch (const Error& error) {
    send_fault(error.what());
  }
}

void call_host(void*, const char* service, const char* request,
               const clusterhost_reply* reply) noexcept {
  send_wrapped(fmt::format(R"({{"service":{},"request":)", sdk::to_text(service)), request);
  const auto line = read_line();
  if (!line) _exit(1);
  const std::string answer = last_field(*line, R"("reply":)");
  reply->write(reply->context, answer.data(), answer.size());
}

void collect(void* context, const char* data, std::size_t size) noexcept {
  // One byte over the limit is enough for it to be refused.
  auto& text = *static_cast<std::string*>(context);
  text.append(data, std::min(size, protocol::most_message_bytes + 1 - text.size()));
}

const clusterhost_provider& load(const char* path) {
  // Never unloaded: the plugin's threads and exit handlers may still need its code.
  static auto& library = *new boost::dll::shared_library;
  try {
    library.load(path, boost::dll::load_mode::rtld_now | boost::dll::load_mode::rtld_local);
  } catch (const std::system_error& error) {
    // Only the dlerror part of Boost's message is true.
    const std::string text = error.what();
    const auto start = text.find("dlerror: ");
    throw Error(start == std::string::npos ? text
                                           : text.substr(start + 9, text.rfind(')') - start - 9));
  }
  if (!library.has(entry_point)) throw Error(fmt::format("it does not export {}", entry_point));
  const auto* table = library.get<const clusterhost_provider*()>(entry_point)();
  if (!table || table->struct_size < first_table_size || !table->open || !table->call ||
      !table->close) {
    throw Error("its table needs struct_size, open, call and close");
  }
  return *table;
}

}  // namespace

int serve_plugin(const char* path) {
  for (const int fd : {protocol::requests_fd, protocol::replies_fd}) fcntl(fd, F_SETFD, FD_CLOEXEC);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGTERM, [](int) { call_cancelled = true; });
  // A handler, since an ignored signal would stay ignored in the programs that a plugin starts.
  std::signal(SIGPIPE, [](int) {});

  const clusterhost_provider* provider = nullptr;
  try {
    provider = &load(path);
  } catch (const Error& error) {
    send_fault(fmt::format("it cannot be loaded: {}", error.what()));
    return 1;
  }

  const clusterhost_host host{sizeof(clusterhost_host), &call_cancelled, call_host,
                              [](void*) -> int { return call_cancelled; }};
  void* instance = nullptr;
  while (const auto line = read_line()) {
    const std::size_t start = line->find(':') + 2;
    const std::string method = line->substr(start, line->find('"', start) - start);
    const std::string request = last_field(*line, R"("request":)");
    std::string text;
    const clusterhost_reply reply{&text, collect};
    if (instance) {
      provider->call(instance, method.c_str(), request.c_str(), &reply);
    } else {
      instance = provider->open(&host, request.c_str(), &reply);
      if (text.empty()) text = instance ? "{}" : R"({"fault": "open returned NULL and no error"})";
    }
    send_wrapped(R"({"reply":)", text);
  }
  if (instance) provider->close(instance);
  return 0;
}

}  // namespace clusterhost
