#include "shapes.hpp"

namespace aws {
namespace {

struct Member {
  std::string_view shape;
  std::string_view name;
  std::string_view type;
  std::string_view wire_name;  ///< If it differs.
};

constexpr Member members[] = {
#include "shapes.inc"
};

/// boto3 wants text for these too, but a number cannot be misread.
bool may_be_number(const Strings& path) {
  return !path.empty() && (path.back() == "Version" || path.back() == "IpProtocol");
}

/// Checks and encodes in one pass, so that the two cannot disagree.
class Walk {
 public:
  Walk(Strings path, Params& params, Problems& problems)
      : path_(std::move(path)), params_(params), problems_(problems) {}

  void value(std::string_view type, const Json& value, const std::string& wire) {
    if (type.starts_with('[')) {
      list(type.substr(1, type.size() - 2), value, wire);
    } else if (type == "string") {
      text(value, wire);
    } else if (type == "integer") {
      if (expect(value.is_number_integer(), "a whole number")) params_[wire] = value.dump();
    } else if (type == "boolean") {
      if (expect(value.is_boolean(), "true or false")) params_[wire] = value.dump();
    } else if (type == "timestamp") {
      const auto time = parse_time(value.is_string() ? value.get<std::string>() : "");
      expect(time.has_value(), "a time such as 2030-01-31T12:00:00Z");
      if (time) params_[wire] = format_time(*time);
    } else {
      structure(type, value, wire);
    }
  }

 private:
  bool expect(bool met, const std::string& what, const std::string& hint = {}) {
    if (!met) problems_.push_back({path_, "expected " + what, hint});
    return met;
  }

  void text(const Json& given, const std::string& wire) {
    if (given.is_number_integer() && may_be_number(path_)) {
      params_[wire] = given.dump();
    } else if (expect(given.is_string(), "text", given.is_primitive() ? "put it in quotes" : "")) {
      params_[wire] = given.get<std::string>();
    }
  }

  void list(std::string_view type, const Json& given, const std::string& wire) {
    if (!expect(given.is_array(), "a list")) return;
    for (std::size_t i = 0; i < given.size(); ++i) {
      path_.push_back(std::to_string(i));
      value(type, given[i], wire + "." + std::to_string(i + 1));
      path_.pop_back();
    }
  }

  void structure(std::string_view shape, const Json& given, const std::string& wire) {
    if (!expect(given.is_object(), "a mapping")) return;
    for (const auto& [key, inner] : given.get_ref<const Json::object_t&>()) {
      path_.push_back(key);
      Strings known;
      const Member* match = nullptr;
      for (const Member& member : members) {
        if (member.shape != shape) continue;
        known.emplace_back(member.name);
        if (member.name == key) match = &member;
      }
      if (!match) {
        problems_.push_back(unknown_key(path_, known));
      } else if (!inner.is_null()) {
        const std::string name(match->wire_name.empty() ? match->name : match->wire_name);
        value(match->type, inner, wire.empty() ? name : wire + "." + name);
      }
      path_.pop_back();
    }
  }

  Strings path_;
  Params& params_;
  Problems& problems_;
};

}  // namespace

sdk::Problem unknown_key(Strings path, const Strings& known) {
  const std::string key = path.back();
  const std::string guess = closest(key, known);
  return {std::move(path), "unknown key \"" + key + "\"",
          guess.empty() ? "the keys here are " + join(known) : "did you mean \"" + guess + "\"?"};
}

void check_shape(const std::string& type, const Json& value, const Strings& path,
                 Problems& problems) {
  Params unused;
  Walk(path, unused, problems).value(type, value, "");
}

void encode(const std::string& type, const Json& value, const std::string& prefix, Params& params) {
  Problems problems;
  Walk({type}, params, problems).value(type, value, prefix);
  if (!problems.empty()) {
    throw Error(Code::invalid, join(problems[0].path, ".") + ": " + problems[0].message,
                problems[0].hint);
  }
}

}  // namespace aws
