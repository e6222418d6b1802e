#include "plugin/loader.hpp"

#include <clusterhost/provider.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <vector>
#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>

#include "plugin/frame.hpp"
#include "support/error.hpp"

namespace clusterhost {
namespace {

constexpr int socket_fd = 3;
// The table may grow, and plugins that were built before must still load.
constexpr std::size_t first_table_size = offsetof(clusterhost_provider, close) + sizeof(void*);
constexpr const char* entry_point = "clusterhost_provider_v1";

std::atomic<bool> call_cancelled = false;

void call_host(void* context, const char* service, const char* request,
               const clusterhost_reply* reply) noexcept {
  auto& socket = *static_cast<FrameSocket*>(context);
  socket.send({service, request});
  const auto answer = socket.receive();
  if (!answer) _exit(1);
  reply->write(reply->context, answer->body.data(), answer->body.size());
}

void collect(void* context, const char* data, std::size_t size) noexcept {
  // One byte over the limit is enough for the host to refuse it.
  auto& text = *static_cast<std::string*>(context);
  text.append(data, std::min(size, most_frame_bytes + 1 - text.size()));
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
  fcntl(socket_fd, F_SETFD, FD_CLOEXEC);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGUSR1, [](int) { call_cancelled = true; });
  // A handler, since an ignored signal would stay ignored in the programs that a plugin starts.
  std::signal(SIGPIPE, [](int) {});

  FrameSocket socket(socket_fd);
  const clusterhost_provider* provider = nullptr;
  try {
    provider = &load(path);
  } catch (const Error& error) {
    socket.send({"unloadable", error.what()});
    return 1;
  }

  const clusterhost_host host{sizeof(clusterhost_host), &socket, call_host,
                              [](void*) -> int { return call_cancelled; }};
  void* instance = nullptr;
  while (const auto request = socket.receive()) {
    std::string text;
    const clusterhost_reply reply{&text, collect};
    if (instance) {
      provider->call(instance, request->name.c_str(), request->body.c_str(), &reply);
    } else {
      instance = provider->open(&host, request->body.c_str(), &reply);
      if (text.empty()) text = instance ? "{}" : R"({"fault": "open returned NULL and no error"})";
    }
    socket.send({"reply", text});
  }
  if (instance) provider->close(instance);
  return 0;
}

}  // namespace clusterhost
