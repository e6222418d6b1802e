#include "plugin/protocol.hpp"

#include "support/error.hpp"
#include "support/text.hpp"

namespace clusterhost::protocol {
namespace {

constexpr const char* white_space = " \t\r\n";
// nlohmann parses any depth, and then overflows the stack in a copy.
constexpr int most_depth = 130;

/// The text itself is not shown, since it may hold secrets.
Error malformed(std::string_view cause) {
  return Error(fmt::format("its reply is malformed: {}", cause));
}

}  // namespace

std::optional<std::string> Splitter::next() {
  if (scanned_ == 0) {
    buffer_.erase(0, buffer_.find_first_not_of(white_space));
    if (buffer_.empty()) return std::nullopt;
    if (buffer_.front() != '{') throw malformed("it is not a JSON object");
  }
  const char* const text = buffer_.data();
  const std::size_t size = std::min(buffer_.size(), most_message_bytes);
  while (scanned_ < size) {
    const char c = text[scanned_++];
    if (c == '"') {
      in_string_ = !in_string_;
    } else if (in_string_) {
      if (c == '\\') ++scanned_;
      if (c == '\n') throw malformed("a line ends inside a string");
    } else if (c == '{' || c == '[') {
      if (++depth_ > most_depth) throw malformed("it is nested too deeply");
    } else if ((c == '}' || c == ']') && --depth_ == 0) {
      // The object takes the buffer with it, which may have grown to megabytes.
      std::string object = std::move(buffer_);
      buffer_ = object.substr(scanned_);
      object.resize(std::exchange(scanned_, 0));
      return object;
    }
  }
  if (buffer_.size() > most_message_bytes) {
    throw Error(fmt::format("its reply is too large (over {} MiB)", most_message_bytes >> 20));
  }
  return std::nullopt;
}

bool Splitter::has_more() const {
  return buffer_.find_first_not_of(white_space) != std::string::npos;
}

Message parse_message(std::string_view text) {
  sdk::Json json = sdk::Json::parse(text, nullptr, false);
  if (!json.is_object()) throw malformed("it is not valid JSON in UTF-8");
  if (json.count("reply") + json.count("service") + json.count("fault") != 1) {
    throw malformed(R"(a message is {"reply": {...}} or {"service": NAME, "request": {...}})");
  }
  if (json.contains("reply")) {
    if (!json["reply"].is_object()) throw malformed("it is not a JSON object");
    return {std::nullopt, std::move(json["reply"])};
  }
  if (json["fault"].is_string()) throw Error(json["fault"].get<std::string>());
  if (!json["service"].is_string() || !json["request"].is_object()) {
    throw Error("its request to the host is malformed: it needs a name and a JSON object");
  }
  return {json["service"].get<std::string>(), std::move(json["request"])};
}

std::string plain_words(const std::exception& error) {
  std::string text = error.what();
  const auto start = text.find("[json.exception.");
  const auto end = text.find("] ", start);
  if (end != std::string::npos) text.erase(start, end + 2 - start);
  return text;
}

}  // namespace clusterhost::protocol
