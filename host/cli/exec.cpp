// Commands that work on nodes.
#include <unistd.h>

#include <csignal>
#include <deque>

#include "cli/command_text.hpp"
#include "cli/task_access.hpp"
#include "cli/up.hpp"
#include "cli/variable_flags.hpp"
#include "fleet/guards.hpp"
#include "fleet/ranks.hpp"
#include "node/container.hpp"
#include "node/delivery.hpp"
#include "node/own_ray.hpp"
#include "node/variables.hpp"
#include "ops/mounts.hpp"
#include "scale/users.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "transport/scripts.hpp"

namespace clusterhost::cli {
namespace {

Flags session_flags() {
  return {{"start", 0, "", "Run `up -y` first, if need be"},
          {"tmux", 0, "", "In a tmux session"},
          {"screen", 0, "", "In a screen session"},
          {"port-forward", 'p', "PORT", "Forward this local port to the node's (repeatable)"},
          {"disable-usage-stats"}};
}

Flag stop_flag() {
  return {"stop", 0, "",
          "Afterwards, stop the cluster. A sandbox, and what cannot be stopped, is removed"};
}

/// Gives each of several readers all of standard input, which is read only as they need it.
class SharedInput {
 public:
  void feed(Fd reader) {
    reader.set_nonblocking();
    for (std::size_t next = 0; has_piece(next) && write_all(reader.get(), pieces_[next]);) ++next;
  }

 private:
  bool has_piece(std::size_t index) {
    if (index == pieces_.size()) {
      const Semaphore::Slot turn(reading_);
      if (index == pieces_.size()) pieces_.push_back(read_some(STDIN_FILENO));
    }
    return !pieces_[index].empty();
  }

  std::deque<std::string> pieces_;
  Semaphore reading_;
};

/// One command's dealings with the nodes that it chose.
class Visit {
 public:
  enum class Mounts { as_they_are, up_to_date };

  Visit(const Invocation& call, bool always_up, Mounts mounts = Mounts::as_they_are) : call_(call) {
    call.exclusive({"tmux", "screen"});
    call.exclusive({"all-nodes", "port-forward"});
    // We would stop the cluster while the detached command still runs.
    call.exclusive({"stop", "tmux"});
    call.exclusive({"stop", "screen"});
    const std::string place = call.text("run-env").value_or("auto");
    if (place != "auto" && place != "host" && place != "docker") {
      throw UsageError("--run-env takes one of: auto, host, docker");
    }
    cluster_ = open_cluster(call);
    given_ = given_variables(call, *cluster_);
    if (mounts == Mounts::as_they_are || call.has("start")) find_nodes(call, *cluster_);
    if (call.has("start")) start_if_need_be(call, *cluster_, given_, always_up);
    std::map<NodeId, std::string> stale;
    if (mounts == Mounts::up_to_date) stale = ops::update_mounts(*cluster_, lock_timeout(call));
    cluster_->add_addresses(sdk::AddressKind::internal);
    nodes_ = choose_nodes(call, *cluster_);
    require_fresh(stale);
    if (call.has("all-nodes")) {
      ranks_ = in_rank_order(nodes_);
      std::erase_if(ranks_, [](const Node& node) { return node.state != State::running; });
    }
    for (const auto& port : call.all("port-forward")) {
      const int number = parse_number("--port-forward", port, 1, 65535);
      forward(number, number);
    }
  }

  Cluster& cluster() { return *cluster_; }
  const std::vector<Node>& nodes() const { return nodes_; }

  void forward(int local_port, int remote_port) {
    const Node& node = nodes_.front();
    const TransportPtr host = cluster_->reach(node).host;
    // A sandbox node's ports are this computer's already.
    if (cluster_->can().shares_computer && local_port == remote_port) return;
    forwards_.emplace_back(host, local_port, "127.0.0.1", remote_port);
  }

  /// `how` is "attach", "new" or "detached".
  std::string tmux(const Node& node, const char* how, const std::string& command = {}) const {
    return ScriptCall{scripts::tmux_session, {own_tmux_socket(node), how, command}}.text();
  }

  /// Nothing is masked, which would take the terminal from the shell.
  int open_shell(const std::string& command) {
    confirm_nodes();
    const Node& node = nodes_.front();
    Environment environment = detaches() ? bare_environment(node) : environment_of(node);
    environment.masks_output = false;
    return place(node, command)->run_on_terminal(script(node, command, environment));
  }

  int run(const std::string& command) {
    if (cluster_->can().shares_computer) guard_command(command);
    if (cluster_->can().reuses_machines) warn_of_tmux(command);
    warn_of_stop(call_, *cluster_);
    confirm_nodes();
    int status = 0;
    try {
      status =
          call_.has("all-nodes") || call_.has("json") ? run_on_all(command) : run_on_one(command);
    } catch (const OutputClosed&) {
      status = cut_short_status;
    }
    if (status == 128 + SIGTERM || status == 128 + SIGKILL) explain_signal();
    if (status == 0 && detaches()) {
      log::info("it runs detached; `clusterhost attach {} --{}` shows it", call_.arguments.front(),
                call_.has("tmux") ? "tmux" : "screen");
    }
    if (call_.has("stop")) stop_after_command(*cluster_, nodes_.front());
    return status;
  }

 private:
  /// Since they were listed, a copy may have taken long, or we may have been suspended.
  void confirm_nodes() {
    if (Clock::now() - cluster_->listed_at() > 1s)
      require_still_held(*cluster_, nodes_, scope_of(call_));
  }

  /// `stop` and `down` end a command with a signal, and leave its connection open.
  void explain_signal() {
    try {
      const std::string why = why_no_longer_held(*cluster_, nodes_, scope_of(call_));
      if (!why.empty()) log::warning("the command was ended, and {}", why);
    } catch (const Error& error) {
      log::debug("{}", error.what());  // The command's status is what counts.
    }
  }

  void require_fresh(const std::map<NodeId, std::string>& stale) const {
    for (const auto& [id, why] : stale) {
      const Node* node = cluster_->find(id);
      if (!node) continue;
      const std::string problem = fmt::format("{} lacks the mounts: {}", label_of(*node), why);
      if (std::ranges::count(nodes_, id, &Node::id) > 0) {
        throw Error(problem,
                    "the command was not run; `clusterhost up` brings the node up to date");
      }
      if (node->state == State::running && (is_head(*node) || is_worker(*node)))
        log::warning("{}", problem);
    }
  }

  TransportPtr place(const Node& node, const std::string& command) {
    const std::string place = call_.text("run-env").value_or("auto");
    const auto& container = recipe_of(cluster_->spec(), node).container;
    const bool drives_engine = container && trim(command).starts_with(container->engine + " ");
    TransportPtr host = scale::reach_for_user(*cluster_, node);
    if (place == "host" || (place == "auto" && drives_engine)) return host;
    return workplace(*cluster_, node, std::move(host));
  }

  std::string own_tmux_socket(const Node& node) const {
    return "clusterhost-" + slug(cluster_->spec().name + " " + node.id);
  }

  bool detaches() const { return call_.has("tmux") || call_.has("screen"); }

  Environment environment_of(const Node& node) const {
    Environment environment = node_environment(*cluster_, node, cluster_->head());
    if (const auto own = std::ranges::find(ranks_, node.id, &Node::id); own != ranks_.end())
      environment.variables.merge(rank_variables(ranks_, own - ranks_.begin()));
    return environment;
  }

  /// For what starts tmux or screen, whose server would keep the secrets beyond the cluster's end.
  Environment bare_environment(const Node& node) const {
    Environment environment = environment_of(node);
    environment.node_dir.clear();
    return environment;
  }

  std::string script(const Node& node, std::string command, const Environment& environment) const {
    // The usual server would be this computer's, and the same for all its nodes.
    if (cluster_->can().shares_computer) {
      command.insert(
          0, fmt::format(
                 R"(type -P tmux >/dev/null && function tmux {{ command tmux -L {} "$@"; }}; )",
                 own_tmux_socket(node)));
    }
    return user_shell(command, environment);
  }

  std::string detached(const Node& node, const std::string& script) const {
    // The session's shell stays, so that the output can be read later.
    const std::string session = "(" + script + "); exec bash";
    if (call_.has("tmux")) return tmux(node, "detached", session);
    return fmt::format("screen -L {} -dm bash -c {}", call_.text("extra-screen-args").value_or(""),
                       shell_quote(session));
  }

  /// Without `streams`, it runs on the user's terminal.
  int run_on(const Node& node, const std::string& command, const std::optional<Streams>& streams) {
    const TransportPtr there = place(node, command);
    const auto start = [&](const Environment& environment) {
      std::string text = script(node, command, environment);
      if (detaches()) text = script(node, detached(node, text), bare_environment(node));
      return streams ? run_interruptibly(*there, text, *streams) : there->run_on_terminal(text);
    };
    return with_lent_variables(*there, cluster_->spec(), given_, environment_of(node), start);
  }

  int run_on_one(const std::string& command) {
    const Node& node = nodes_.front();
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !detaches())
      return run_on(node, command, std::nullopt);
    return run_on(node, command,
                  Streams{.input_fd = STDIN_FILENO, .out = print, .err = [](std::string_view data) {
                            write_all(STDERR_FILENO, data);
                          }});
  }

  int run_on_all(const std::string& command) {
    SharedInput input;
    Json results = Json::array();
    int last_status = 0;
    const auto work = [&](const Node& node) {
      Output output;
      Streams streams = output.streams();
      const auto labelled = [&](int fd) {
        return Lines([fd, prefix = printable(node.id) + " | "](std::string_view line) {
          if (!write_all(fd, prefix + printable(line) + "\n")) throw OutputClosed{};
        });
      };
      Lines out = labelled(STDOUT_FILENO);
      Lines err = labelled(STDERR_FILENO);
      if (!call_.has("json")) streams = {.out = out.sink(), .err = err.sink()};
      Pipe pipe = make_pipe();
      Tasks feeder;
      if (!isatty(STDIN_FILENO)) {
        streams.input_fd = pipe.read.get();
        feeder.spawn([&] { input.feed(std::move(pipe.write)); });
      }
      last_status = run_on(node, command, streams);
      out.finish();
      err.finish();
      results.push_back({{"id", node.id},
                         {"exit_status", last_status},
                         {"stdout", output.out},
                         {"stderr", output.err}});
      if (last_status == 0 || !call_.has("all-nodes")) return;
      Error error(fmt::format("exit status {}", last_status));
      error.add_failure({node.id, command, last_status, output.err});
      throw Error(error);
    };
    Json document = Json::object();
    try {
      on_each_node(nodes_, work);
    } catch (const Error& error) {
      log::write(log::Level::error, error.describe());
      document = error_json(error);
      last_status = 1;
    }
    document["nodes"] = results;
    if (call_.has("json")) print_json(document);
    return last_status;
  }

  const Invocation& call_;
  std::unique_ptr<Cluster> cluster_;
  Variables given_;
  std::vector<Node> nodes_;
  std::vector<Node> ranks_;  ///< With -A, those of them that run.
  std::list<PortForward> forwards_;
};

std::string command_of(const Invocation& call) {
  return command_text({call.arguments.begin() + 1, call.arguments.end()});
}

int exec(const Invocation& call) { return Visit(call, false).run(command_of(call)); }

int sync_and_exec(const Invocation& call) {
  if (const auto task = task_in_place_of_command(call)) return run_task(call, *task);
  return Visit(call, false, Visit::Mounts::up_to_date).run(command_of(call));
}

int submit(const Invocation& call) {
  const fs::path script = call.arguments[1];
  if (!fs::is_regular_file(script)) {
    throw UsageError(
        "there is no script " + script.string(),
        "give the path of a file on this computer; `exec` runs one that is on the node");
  }
  if (call.has("args") && call.arguments.size() > 2)
    throw UsageError("give either --args or -- ARGS");
  Visit visit(call, true);
  const std::string name = script.filename();
  on_each_node(visit.nodes(), [&](const Node& node) {
    upload(*workplace(visit.cluster(), node), {fs::canonical(script), name, {}, {"--checksum"}});
  });
  return visit.run(fmt::format(
      "$(command -v python || echo python3) ~/{} {}", shell_quote(name),
      call.text("args").value_or(shell_join({call.arguments.begin() + 2, call.arguments.end()}))));
}

int attach(const Invocation& call) {
  const bool multiplexed = call.has("tmux") || call.has("screen");
  if (call.has("new") && !multiplexed) throw UsageError("--new needs --tmux or --screen");
  Visit visit(call, false);
  std::string command = "exec \"${SHELL:-bash}\"";
  if (call.has("tmux"))
    command = visit.tmux(visit.nodes().front(), call.has("new") ? "new" : "attach");
  if (call.has("screen")) command = call.has("new") ? "screen -L" : "screen -L -xRR";
  return isatty(STDIN_FILENO) || multiplexed ? visit.open_shell(command) : visit.run(command);
}

int dashboard(const Invocation& call) {
  const int port = call.number("port", 1, 65535).value_or(8265);
  const auto given_port = call.number("remote-port", 1, 65535);
  Visit visit(call, false);
  RayAccess ray;
  if (const Node& node = visit.nodes().front(); has_own_ray(visit.cluster(), node)) {
    ray = RayAccess::parse(probe_node(visit.cluster(), node, Look::record_only).ray_access);
  }
  const int remote_port = given_port.value_or(
      ray.dashboard_port.empty() ? 8265 : std::atoi(ray.dashboard_port.c_str()));
  visit.forward(port, remote_port);
  Json result{{"url", fmt::format("http://127.0.0.1:{}", port)}};
  // Other users of this computer can reach the port too, so the tunnel does not add the token.
  std::optional<TempDir> private_dir;
  if (!ray.token.empty()) {
    const std::string file = private_dir.emplace().path() / "token";
    write_file(file, ray.token);
    result["token_file"] = file;
    log::info("the dashboard asks for a token, which is in {}", file);
  }
  call.has("json") ? print_json(result) : print(result["url"].get<std::string>() + "\n");
  log::info("forwarding to port {} of the head; Ctrl-C ends it", remote_port);
  const TransportPtr head = visit.cluster().reach(visit.nodes().front()).host;
  try {
    while (head->alive()) sleep_for(1s);
  } catch (const Cancelled&) {
    return 0;
  }
  throw Error("lost the connection to the head",
              "run again; `clusterhost status` shows whether the head is up");
}

}  // namespace

Subcommands exec_commands() {
  const Flags exec_flags =
      node_flags(true) + session_flags() + variable_flags() +
      Flags{stop_flag(), {"run-env", 0, "WHERE", "auto, host, or docker for the container"}} +
      file_flags();
  return {
      {.name = "exec",
       .arguments = "CLUSTER CMD...",
       .summary = "Run a command on the head, or on other nodes",
       .details = "Write -- before a CMD that has flags of its own. Passes standard input and "
                  "exits with the command's status. With -A, each line starts with its node's id, "
                  "the status is 1 if any node failed, and CMD sees CLUSTERHOST_NODE_RANK, "
                  "CLUSTERHOST_NODE_COUNT and CLUSTERHOST_NODE_IPS.\n"
                  "Example: clusterhost exec cluster.yaml -A 'df -h ~'",
       .flags = exec_flags,
       .run = exec},
      {.name = "run",
       .arguments = "CLUSTER CMD...",
       .summary = "Copy the mounts that changed, and then run a command or a task",
       .details = "Brings the mounts up to date on all nodes, with no setup, restart or launch. "
                  "Then runs CMD as `exec` does, but never on stale files.\n"
                  "CMD may be a task file. Its workdir and mounts are then copied to num_nodes "
                  "nodes that have its resources, where its setup and its run are run.\n"
                  "Example: clusterhost run cluster.yaml -- python code/train.py",
       .flags = exec_flags + Flags{lock_timeout_flag()},
       .run = sync_and_exec},
      {.name = "submit",
       .arguments = "CLUSTER SCRIPT [ARGS...]",
       .summary = "Copy a Python script to the head and run it",
       .details = "Example: clusterhost submit cluster.yaml train.py -- --epochs 3",
       .flags = node_flags(true) + session_flags() + variable_flags() +
                Flags{stop_flag(),
                      {"args", 0, "TEXT"},
                      {"extra-screen-args", 0, "TEXT", "Further arguments for screen"}} +
                file_flags(),
       .run = submit},
      {.name = "attach",
       .arguments = "CLUSTER",
       .summary = "Open a shell on the head, or on another node",
       .flags = node_flags(false) + session_flags() +
                Flags{{"new", 'N', "", "A new tmux or screen session, even if there is one"}} +
                file_flags(),
       .run = attach},
      {.name = "dashboard",
       .arguments = "CLUSTER",
       .summary = "Forward a local port to Ray's dashboard",
       .flags = Flags{{"port", 'p', "PORT", "The local port (8265)"},
                      {"remote-port", 0, "PORT",
                       "The dashboard's port on the head (8265, or the one chosen)"}} +
                file_flags(),
       .run = dashboard},
  };
}

}  // namespace clusterhost::cli
