// What this program does on the controller.
#pragma once

#include "jobs/order.hpp"

namespace clusterhost::jobs {

/// The service: starts pending jobs in order, keeps a runner alive for each active one, and stops
/// the controller when it has long been idle.
[[noreturn]] void serve(const Layout& layout);

/// Answers a client's request, whose "do" says what for.
Json answer(const Layout& layout, const Json& request);

/// Copies a job's output, or its runner's log, to standard output. Each state that the job is seen
/// in goes to standard error, as a line of JSON.
void stream_log(const Layout& layout, const Json& request);

}  // namespace clusterhost::jobs
