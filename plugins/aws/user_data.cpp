#include "user_data.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <clusterhost/provider.hpp>

#include "scripts.hpp"

namespace aws {
namespace {

using clusterhost::sdk::shell_quote;

constexpr int gzip_window = MAX_WBITS + 16;

z_stream stream_between(const std::string& from, std::string& to) {
  return {.next_in = reinterpret_cast<const Bytef*>(from.data()),
          .avail_in = static_cast<uInt>(from.size()),
          .next_out = reinterpret_cast<Bytef*>(to.data()),
          .avail_out = static_cast<uInt>(to.size())};
}

std::string gzip(const std::string& plain) {
  std::string packed(compressBound(plain.size()) + 32, '\0');
  z_stream stream = stream_between(plain, packed);
  if (deflateInit2(&stream, 9, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  packed.resize(stream.total_out);
  return packed;
}

/// Anything that is not whole gzip data comes back as it is.
std::string gunzip(const std::string& packed) {
  if (!packed.starts_with("\x1f\x8b")) return packed;
  std::string plain(packed.size() * 1032, '\0');  // The best that deflate can do.
  z_stream stream = stream_between(packed, plain);
  if (inflateInit2(&stream, gzip_window) != Z_OK) throw std::bad_alloc();
  const bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  return whole ? plain.substr(0, stream.total_out) : packed;
}

/// cloud-init garbles a part that is not ASCII unless it is encoded.
std::string part(const std::string& headers, const std::string& body) {
  const auto plain = [](char c) { return c == '\n' || c == '\t' || (c >= ' ' && c <= '~'); };
  if (std::all_of(body.begin(), body.end(), plain)) return headers + "\n" + body;
  return headers + "Content-Transfer-Encoding: base64\n\n" + to_base64(body);
}

/// Takes effect before sshd starts, but only for the image's default user.
std::string config_part(const Strings& keys) {
  return part(
      "Content-Type: text/cloud-config\n"
      "Merge-Type: list(append)+dict(no_replace,recurse_list)+str()\n",
      "#cloud-config\nssh_authorized_keys: " + clusterhost::sdk::Json(keys).dump() + "\n");
}

/// For any user. Scripts run in order of name, so this follows one that makes the account.
std::string script_part(const std::string& user, const Strings& keys) {
  // Not a ScriptCall, whose form may change: EC2 repeats a launch only with the same user data.
  std::string script = "#!/bin/sh -e\nuser=" + shell_quote(user) + "\nset --";
  for (const auto& key : keys) script += " " + shell_quote(key);
  script.append("\n") += scripts::authorize_at_boot.text;
  return part(
      "Content-Type: text/x-shellscript\n"
      "Content-Disposition: attachment; filename=\"zz-clusterhost-keys\"\n",
      script);
}

}  // namespace

std::optional<std::string> with_keys(const std::string& own, const std::string& user,
                                     const Strings& keys) {
  Strings parts;
  const std::string plain = gunzip(own);
  if (trim(plain).starts_with('#')) {
    // cloud-init tells the type of a text/plain part from its first line.
    parts.push_back(part("Content-Type: text/plain\n", plain));
  } else if (mentions(lower(plain.substr(0, 4096)), "mime-version:")) {
    parts.push_back(plain);
  } else if (!trim(plain).empty()) {
    return std::nullopt;
  }
  parts.push_back(config_part(keys));
  parts.push_back(script_part(user, keys));

  const std::string boundary = "clusterhost-" + short_hash(plain);
  std::string all = "Content-Type: multipart/mixed; boundary=\"" + boundary + "\"\n";
  all += "MIME-Version: 1.0\n";
  for (const auto& one : parts) all += "\n--" + boundary + "\n" + one;
  all += "\n--" + boundary + "--\n";
  return all.size() > user_data_limit ? gzip(all) : all;
}

}  // namespace aws
