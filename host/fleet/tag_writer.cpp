#include "fleet/tag_writer.hpp"

#include <algorithm>

namespace clusterhost {
namespace {

/// A static host's tags cost a script on that host, so many nodes show their progress less often.
Duration progress_interval(std::size_t active) {
  return std::clamp<Duration>(100ms * active, 1500ms, 10s);
}

}  // namespace

TagWriter::TagWriter(Cluster& cluster, std::function<std::size_t()> active)
    : cluster_(cluster), active_(std::move(active)) {
  sender_.spawn([this] { send_forever(); });
}

void TagWriter::write_soon(const NodeId& id, const sdk::Tags& tags) {
  for (const auto& [key, value] : tags) next_->changes[id][key] = value;
  changed_.notify();
}

void TagWriter::write(const NodeId& id, const sdk::Tags& tags) {
  write_soon(id, tags);
  const auto batch = next_;
  batch->awaited.insert(id);
  changed_.wait_until([&] { return batch->done; });
  if (const auto error = batch->errors.find(id); error != batch->errors.end()) {
    throw Error(error->second);
  }
}

void TagWriter::send_forever() {
  constexpr std::size_t few = 16;
  std::size_t most_active = 0;  // Since progress was last shown. The last nodes are nearly done.
  for (auto shown_at = Clock::now();;) {
    changed_.wait_until([&] { return !next_->changes.empty(); });
    const auto opened = Clock::now();
    // The more nodes there are, the longer it is worth waiting for company.
    const auto is_due = [&] {
      const std::size_t waiters = next_->awaited.size();
      most_active = std::max(most_active, active_());
      const Duration patience =
          waiters == 0 ? progress_interval(most_active) : std::min<Duration>(5ms * active_(), 1s);
      return (waiters > 0 && waiters >= active_()) || Clock::now() - opened >= patience;
    };
    while (!is_due()) changed_.wait_for(next_->awaited.empty() ? 500ms : 5ms);

    const auto batch = std::exchange(next_, std::make_shared<Batch>());
    if (most_active > few && Clock::now() - shown_at < progress_interval(most_active)) {
      next_->changes = std::exchange(batch->changes, {});
      for (const auto& id : batch->awaited) batch->changes.insert(next_->changes.extract(id));
    } else {
      shown_at = Clock::now();
      most_active = 0;
    }
    send(*batch);
    batch->done = true;
    changed_.notify();
  }
}

void TagWriter::send(Batch& batch) {
  std::vector<sdk::TagChange> changes;
  for (const auto& [id, tags] : batch.changes) changes.push_back({id, tags});
  try {
    for (const auto& [id, failure] : cluster_.provider().set_tags(changes)) {
      batch.errors.emplace(id, Error("cannot tag the node: " + failure.message, failure.hint));
    }
  } catch (const Error& error) {
    for (const auto& change : changes) batch.errors.emplace(change.id, error);
  }
}

}  // namespace clusterhost
