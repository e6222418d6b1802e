#include "fleet/tag_writer.hpp"

namespace clusterhost {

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
  ++batch->waiters;
  changed_.wait_until([&] { return batch->done; });
  if (const auto error = batch->errors.find(id); error != batch->errors.end()) {
    throw Error(error->second);
  }
}

void TagWriter::send_forever() {
  while (true) {
    changed_.wait_until([&] { return !next_->changes.empty(); });
    const auto opened = Clock::now();
    // The more nodes there are, the longer it is worth waiting for company.
    const auto is_due = [&] {
      const Duration patience =
          next_->waiters == 0 ? 1500ms : std::min<Duration>(5ms * active_(), 1s);
      return (next_->waiters > 0 && next_->waiters >= active_()) ||
             Clock::now() - opened >= patience;
    };
    while (!is_due()) changed_.wait_for(next_->waiters == 0 ? 500ms : 5ms);

    const auto batch = std::exchange(next_, std::make_shared<Batch>());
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
