// RunInstances, in one zone after another, and at most once for each token.
#pragma once

#include "instances.hpp"

namespace aws {

class Launcher {
 public:
  Launcher(Api& api, Instances& instances) : api_(api), instances_(instances) {}

  sdk::Launched launch(const sdk::LaunchRequest& request);

 private:
  Params encode_request(const sdk::LaunchRequest& request) const;
  std::string user_data(const sdk::LaunchRequest& request) const;
  std::vector<sdk::Node> run(Params params, const sdk::LaunchRequest& request,
                             const std::string& subnet);

  // EC2 honours a client token only within a zone. So a request that may have succeeded must be
  // repeated where it was last sent, even if a better zone has found room in the meantime.
  std::string last_subnet(const std::string& token) const;
  void note_subnet(const std::string& token, const std::string& subnet);

  Api& api_;
  Instances& instances_;
  std::map<std::string, std::string> last_subnets_;
};

}  // namespace aws
