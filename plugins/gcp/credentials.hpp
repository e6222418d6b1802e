// Access tokens, from the cluster file's credentials or the application default ones.
#pragma once

#include <clusterhost/http.hpp>

#include "common.hpp"

namespace clusterhost::gcp {

/// Where the application default credentials are. Empty if they are in no file.
std::string default_file();

inline constexpr const char* cloud_scope = "https://www.googleapis.com/auth/cloud-platform";

class Credentials {
 public:
  /// `given` is Settings::credentials. If it is null, looks where Google's libraries do.
  Credentials(sdk::http::Client& client, Json given);

  /// The headers that authorise a request. Renews the token shortly before it expires.
  sdk::http::Headers headers();
  /// Drops a token that Google refused. False if there is no other to be had.
  bool forget_token();
  /// The project that the credentials belong to. Throws if they name none.
  std::string project();

 private:
  Json request_token();
  sdk::http::Response ask_metadata_server(const std::string& path);

  sdk::http::Client& client_;
  Json key_;            ///< Null for the metadata server.
  std::string origin_;  ///< For messages.
  std::string token_;
  std::chrono::system_clock::time_point renew_at_;
  bool on_google_cloud_ = false;
};

}  // namespace clusterhost::gcp
