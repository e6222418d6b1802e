// A stand-in for your service, which needs no account: a machine is a directory, a loopback
// address and the processes started in it. It is not isolation. Replace it with your API's client.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <clusterhost/types.hpp>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>

namespace fs = std::filesystem;

struct Machine {
  std::string id;
  std::string address;
  clusterhost::sdk::Tags tags;
  /// Its processes have this as their limit on file locks, which Linux hands down to every child
  /// and does not enforce. Unlike a variable, it survives a daemon's start.
  std::uint64_t mark = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, id, address, tags, mark)

/// The machines of all clusters in one directory, which is locked while this object lives.
class Machines {
 public:
  /// Tells a clusterhost that runs on one of the machines where the others are.
  static constexpr const char* directory_variable = "MACHINES_DIRECTORY";

  explicit Machines(fs::path directory) : directory_(std::move(directory)) {
    fs::create_directories(directory_);
    lock_ = open(directory_.c_str(), O_RDONLY | O_CLOEXEC);
    if (flock(lock_, LOCK_EX) != 0) {
      throw fs::filesystem_error("cannot lock", directory_, {errno, std::generic_category()});
    }
  }
  Machines(const Machines&) = delete;
  ~Machines() { close(lock_); }

  std::vector<Machine> all() const {
    std::vector<Machine> machines;
    for (const auto& entry : fs::directory_iterator(directory_)) {
      if (const fs::path record = entry.path() / "machine.json"; fs::exists(record)) {
        machines.push_back(nlohmann::json::parse(std::ifstream(record)));
      }
    }
    return machines;
  }

  Machine create(const clusterhost::sdk::Tags& tags) const {
    std::set<std::string> taken;
    for (const Machine& machine : all()) taken.insert(machine.address);
    std::random_device random;
    const auto octet = [&] { return "." + std::to_string(1 + random() % 254); };
    Machine machine{"", "", tags, std::uniform_int_distribution(1ULL << 61, 1ULL << 62)(random)};
    do {
      machine.id = "m" + std::to_string(random());
      machine.address = "127" + octet() + octet() + octet();
    } while (taken.contains(machine.address) || !fs::create_directories(home(machine.id)));
    save(machine);
    return machine;
  }

  void save(const Machine& machine) const {
    const fs::path draft = directory_ / machine.id / "machine.new";
    std::ofstream file(draft);
    file << nlohmann::json(machine) << std::flush;
    if (!file) throw fs::filesystem_error("cannot write", draft, {errno, std::generic_category()});
    fs::rename(draft, directory_ / machine.id / "machine.json");
  }

  /// A head may ask for its own end. So the work is done by a process that outlives this one.
  void destroy(const Machine& machine) const {
    const pid_t wiper = fork();
    if (wiper == 0) _exit(wipe(machine).value());
    int status = 0;
    const int error = wiper < 0 || waitpid(wiper, &status, 0) < 0 ? errno
                      : WIFEXITED(status)                         ? WEXITSTATUS(status)
                                                                  : EINTR;
    if (error == 0) return;
    throw fs::filesystem_error("cannot remove", directory_ / machine.id,
                               {error, std::generic_category()});
  }

  /// A command that runs its further arguments on the machine.
  std::vector<std::string> shell(const Machine& machine) const {
    return {"prlimit", "--locks=" + std::to_string(machine.mark) + ":", "env",
            "HOME=" + home(machine.id).string(), directory_variable + ("=" + directory_.string())};
  }

 private:
  fs::path home(const std::string& id) const { return directory_ / id / "home"; }

  std::error_code wipe(const Machine& machine) const noexcept {
    setsid();
    std::set<pid_t> killed;
    while (kill_marked(machine.mark, killed)) {
    }
    // The record goes last, so that a failure leaves a machine that can be destroyed again.
    std::error_code error;
    fs::remove_all(home(machine.id), error);
    if (!error) fs::remove_all(directory_ / machine.id, error);
    return error;
  }

  /// True if it found a process that was not in `killed`, which may have had time to fork.
  static bool kill_marked(std::uint64_t mark, std::set<pid_t>& killed) {
    const std::size_t before = killed.size();
    const std::string limit = " " + std::to_string(mark) + " ";
    for (const auto& process : fs::directory_iterator("/proc")) {
      const pid_t pid = std::atoi(process.path().filename().c_str());
      if (pid <= 0 || pid == getpid()) continue;
      std::ifstream limits(process.path() / "limits");
      for (std::string line; std::getline(limits, line);) {
        if (line.find(limit) != std::string::npos && kill(pid, SIGKILL) == 0) killed.insert(pid);
      }
    }
    return killed.size() > before;
  }

  fs::path directory_;
  int lock_ = -1;
};
