#include "credentials.hpp"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include <filesystem>
#include <fstream>

namespace clusterhost::gcp {
namespace {

namespace http = sdk::http;
using Clock = std::chrono::system_clock;

constexpr const char* token_endpoint = "https://oauth2.googleapis.com/token";
constexpr const char* how_to_log_in =
    "run `gcloud auth application-default login`, or point GOOGLE_APPLICATION_CREDENTIALS at a "
    "service account's key";

template <class T, void (*Free)(T*)>
using Owned = std::unique_ptr<T, std::integral_constant<void (*)(T*), Free>>;

const unsigned char* bytes(std::string_view data) {
  return reinterpret_cast<const unsigned char*>(data.data());
}

std::string base64url(std::string_view data) {
  std::string encoded = to_base64(data);
  std::erase(encoded, '=');
  std::ranges::replace(encoded, '+', '-');
  std::ranges::replace(encoded, '/', '_');
  return encoded;
}

/// An RS256 signature, or nothing if `pem` is not an RSA private key.
std::string sign(const std::string& pem, std::string_view data) {
  const Owned<BIO, BIO_free_all> source(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  char no_passphrase[] = "";  // Without one, OpenSSL would ask on the terminal.
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(source.get(), nullptr, nullptr, no_passphrase));
  if (!key || EVP_PKEY_base_id(key.get()) != EVP_PKEY_RSA) return {};

  const Owned<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  std::string signature(EVP_PKEY_size(key.get()), '\0');
  std::size_t size = signature.size();
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     bytes(data), data.size()) != 1) {
    return {};
  }
  return signature.substr(0, size);
}

/// The JSON Web Token that a service account exchanges for an access token.
std::string assertion(const Json& key, const std::string& origin) {
  const auto now = Clock::to_time_t(Clock::now());
  const Json header{{"alg", "RS256"}, {"typ", "JWT"}, {"kid", text_of(key, "private_key_id")}};
  const Json claims{{"iss", text_of(key, "client_email")},
                    {"scope", cloud_scope},
                    {"aud", token_endpoint},
                    {"iat", now},
                    {"exp", now + 3600}};
  const std::string message = base64url(header.dump()) + "." + base64url(claims.dump());
  const std::string signature = sign(text_of(key, "private_key"), message);
  if (signature.empty()) {
    throw Error(Code::auth, "the private_key in " + origin + " is not an RSA key",
                "use the JSON key file as Google issued it");
  }
  return message + "." + base64url(signature);
}

Json read_key(const std::string& path) {
  std::ifstream file(path);
  std::error_code unreadable;
  if (!file || std::filesystem::is_directory(path, unreadable)) {
    throw Error(Code::auth, "cannot read the credentials in " + path, how_to_log_in);
  }
  // A parser's message would quote the secret.
  Json key = Json::parse(file, nullptr, false);
  const std::string type = text_of(key, "type");
  if (type.empty()) throw Error(Code::auth, path + " is not a credentials file", how_to_log_in);
  if (type != "service_account" && type != "authorized_user") {
    throw Error(Code::auth, "credentials of type " + type + " (" + path + ") are not supported",
                how_to_log_in);
  }
  return key;
}

}  // namespace

std::string default_file() {
  if (auto named = environment("GOOGLE_APPLICATION_CREDENTIALS"); !named.empty()) return named;
  const std::string path = environment("CLOUDSDK_CONFIG", environment("HOME") + "/.config/gcloud") +
                           "/application_default_credentials.json";
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable) ? path : "";
}

Credentials::Credentials(http::Client& client, Json given)
    : client_(client), key_(std::move(given)), origin_("provider.gcp_credentials") {
  if (!key_.is_null()) return;
  origin_ = default_file();
  if (origin_.empty()) {
    origin_ = "the metadata server";
  } else {
    key_ = read_key(origin_);
  }
}

http::Headers Credentials::headers() {
  if (text_of(key_, "type") == "credentials_token") {
    // A block scalar in YAML ends with a line feed.
    token_ = text_of(key_, "token");
    token_.erase(token_.find_last_not_of(" \r\n") + 1);
  } else if (token_.empty() || Clock::now() >= renew_at_) {
    const Json grant = request_token();
    token_ = text_of(grant, "access_token");
    if (token_.empty()) throw Error(Code::auth, "no access token was given for " + origin_);
    renew_at_ = Clock::now() + std::chrono::seconds(grant.value("expires_in", 3600) - 60);
  }
  http::Headers headers{{"Authorization", "Bearer " + token_}};
  if (const std::string billed = text_of(key_, "quota_project_id"); !billed.empty()) {
    headers["X-Goog-User-Project"] = billed;
  }
  return headers;
}

bool Credentials::forget_token() {
  token_.clear();
  return text_of(key_, "type") != "credentials_token";
}

std::string Credentials::project() {
  if (key_.is_null()) return ask_metadata_server("project/project-id").body;
  for (const char* name : {"project_id", "quota_project_id"}) {
    if (!text_of(key_, name).empty()) return text_of(key_, name);
  }
  throw Error(Code::invalid, "neither the cluster file nor " + origin_ + " names a project",
              "set provider.project_id");
}

Json Credentials::request_token() {
  if (key_.is_null()) return ask_metadata_server("instance/service-accounts/default/token").json();

  std::string form;
  if (text_of(key_, "type") == "service_account") {
    form = "grant_type=" + http::escape("urn:ietf:params:oauth:grant-type:jwt-bearer") +
           "&assertion=" + assertion(key_, origin_);
  } else {
    form = "grant_type=refresh_token";
    for (const std::string name : {"client_id", "client_secret", "refresh_token"}) {
      form += "&" + name + "=" + http::escape(text_of(key_, name));
    }
  }
  const std::string endpoint = text_of(key_, "token_uri");
  const http::Response response =
      client_.send({.method = "POST",
                    .url = endpoint.empty() ? token_endpoint : endpoint,
                    .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                    .body = form});
  if (response.ok()) return response.json();

  const Json error = Json::parse(response.body, nullptr, false);
  const std::string words =
      text_of(error, "error").empty()
          ? "HTTP " + std::to_string(response.status)
          : text_of(error, "error") + ": " + text_of(error, "error_description");
  Failure failure = response.failure("Google gave no access token for " + origin_ + ": " + words);
  if (failure.code != Code::throttled && failure.code != Code::unavailable) {
    failure.code = Code::auth;
    failure.hint = how_to_log_in;
  }
  throw Error(failure);
}

http::Response Credentials::ask_metadata_server(const std::string& path) {
  const std::string host = environment("GCE_METADATA_HOST", "metadata.google.internal");
  http::Response response;
  try {
    response = client_.send({.url = "http://" + host + "/computeMetadata/v1/" + path,
                             .headers = {{"Metadata-Flavor", "Google"}},
                             .timeout = std::chrono::seconds(on_google_cloud_ ? 30 : 5),
                             .direct = true});
  } catch (const Error&) {
    // Silence from a server that has never answered means that this is some other computer.
    if (on_google_cloud_) throw;
  }
  on_google_cloud_ = on_google_cloud_ || response.headers["metadata-flavor"] == "Google";
  if (!on_google_cloud_) throw Error(Code::auth, "found no Google credentials", how_to_log_in);
  if (response.status == 404) {
    throw Error(Code::auth, "this VM has no service account", how_to_log_in);
  }
  if (!response.ok()) {
    throw Error(
        response.failure("the metadata server answered HTTP " + std::to_string(response.status)));
  }
  return response;
}

}  // namespace clusterhost::gcp
