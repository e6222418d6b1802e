#include "sync/tree_archive.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "support/digest.hpp"
#include "support/log.hpp"
#include "sync/scripts.hpp"

namespace clusterhost {
namespace {

void pack_tree(const Selection& selection, const fs::path& file) {
  std::string names(".\0", 2);
  for (const auto& name : selection.names) names += "./" + name + '\0';
  // Only this format has times to the nanosecond. In the C locale, no name is converted.
  const Output output =
      capture_process({"env", "-u", "TAR_OPTIONS", "LC_ALL=C", "tar", "--create", "--force-local",
                       "--file", file, "--format=posix", "--pax-option=delete=atime,delete=ctime",
                       "--numeric-owner", "--hard-dereference", "--no-unquote", "--directory",
                       selection.source, "--no-recursion", "--null", "--files-from=-"},
                      std::move(names));
  if (output.status != 0) throw Error(output.complaint());
}

/// Shows how much of `archive` has been read, and throws if that stalls for as long as rsync may.
[[noreturn]] void follow_reading(const Fd& archive, std::uintmax_t size, const Sink& show) {
  auto advanced_at = Clock::now();
  for (off_t sent = 0; Clock::now() - advanced_at < 10min;) {
    sleep_for(500ms);
    const off_t before = std::exchange(sent, lseek(archive.get(), 0, SEEK_CUR));
    if (sent != before) advanced_at = Clock::now();
    if (show) show(fmt::format("{}%", 100 * sent / size));
  }
  throw Error("the copy has made no progress in ten minutes",
              "check the node's disk, and run the command again");
}

std::string place_of(const Transfer& transfer) {
  std::string place = plain_remote_path(transfer.remote);
  while (place.ends_with('/')) place.pop_back();
  return place;
}

std::string draft_of(const std::string& node_name, const std::string& place) {
  return fs::path(place).replace_filename(".clusterhost-draft-" +
                                          sha256(node_name + " " + place).substr(0, 12));
}

}  // namespace

std::string TreeArchive::discard_script(const std::string& node_name, const Transfer& transfer) {
  return ScriptCall{scripts::discard_draft, {draft_of(node_name, place_of(transfer))}}.text();
}

fs::path TreeArchive::file() {
  const Semaphore::Slot turn(packing_);
  if (!is_packed_) {
    try {
      pack_tree(selection_, directory_.emplace().path() / "tree.tar");
      is_packed_ = true;
    } catch (const Error& error) {
      log::debug("cannot pack {}: {}", selection_.source.string(), error.what());
      is_packed_ = false;
      directory_.reset();
    }
  }
  return directory_ ? directory_->path() / "tree.tar" : fs::path();
}

bool TreeArchive::unpack_on(Transport& node, const std::string& node_name,
                            const Transfer& transfer) {
  const fs::path path = file();
  const Fd archive(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!archive) return false;
  const std::string place = place_of(transfer);
  const ScriptCall call{scripts::unpack_tree, {draft_of(node_name, place), place}};

  Output output;
  Tasks tasks;
  tasks.spawn([&] {
    output.status =
        node.run(call.text(), {.input_fd = archive.get(), .err = keep_tail(output.err, 4096)});
    tasks.cancel();
  });
  tasks.spawn([&] { follow_reading(archive, fs::file_size(path), transfer.progress); });
  tasks.join();
  if (output.status != 0) log::debug("cannot unpack {}: {}", transfer.remote, output.complaint());
  return output.status == 0;
}

}  // namespace clusterhost
