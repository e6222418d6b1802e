#include "config/yaml.hpp"

#include <fmt/core.h>

#include <catch2/catch.hpp>

using namespace clusterhost;
using namespace std::string_literals;

namespace {

std::string as_json(std::string_view text) {
  const auto document = yaml::parse(text);
  for (const auto& [problem, position] : document.diagnostics) {
    if (!problem.warning) FAIL(problem.message);
  }
  return document.root.dump();
}

/// "line:column message" of the only diagnostic.
std::string complaint(std::string_view text) {
  const auto diagnostics = yaml::parse(text).diagnostics;
  REQUIRE(diagnostics.size() == 1);
  const auto& [problem, position] = diagnostics.front();
  return fmt::format("{}:{} {}{}", position.line, position.column,
                     problem.warning ? "warning: " : "", problem.message);
}

std::string nested(std::size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

}  // namespace

TEST_CASE("scalars have their YAML 1.1 meanings") {
  CHECK(as_json("[yes, Off, y, n, ~, NULL, nULL]") == R"([true,false,"y","n",null,null,"nULL"])");
  CHECK(as_json("[010, 08, 0x1F, -0b11, 1_000, 1:30]") == R"([8,"08",31,-3,1000,90])");
  CHECK(as_json("[1., .5, -.5, 1e3, 1.0e+3, 1:30.5]") == R"([1.0,0.5,"-.5","1e3",1000.0,90.5])");
  CHECK(as_json("[10.0.0.5:22, 2012-10-17]") == R"(["10.0.0.5:22","2012-10-17"])");
  CHECK(as_json("[9223372036854775807, '1', \"no\"]") == R"([9223372036854775807,"1","no"])");
  CHECK(as_json("[!!str 1, !!int '2', !!float 3, !!null '']") == R"(["1",2,3.0,null])");
  CHECK(as_json(R"("\N\_\xe9 €")") == "\"\u0085\u00a0é €\"");
}

TEST_CASE("a map's own keys win over merged ones, and earlier merged maps over later") {
  const std::string anchors = "- &a {x: a, y: a}\n- &b {x: b, z: b}\n- ";
  const auto last = [&](const char* map) { return yaml::parse(anchors + map).root[2].dump(); };
  CHECK(last("{y: own, <<: [*a, *b]}") == R"({"x":"a","y":"own","z":"b"})");
  CHECK(last("{<<: *a, <<: *b}") == R"({"x":"b","y":"a","z":"b"})");
  CHECK(last("{'<<': *b}") == R"({"<<":{"x":"b","z":"b"}})");
}

TEST_CASE("what YAML silently drops gets a warning") {
  CHECK(as_json("a: 1\na: 2\n") == R"({"a":2})");
  CHECK(complaint("a: 1\na: 2\n") == "2:1 warning: duplicate key \"a\"");
  CHECK_THAT(complaint("- ! test -e x\n"), Catch::StartsWith("1:3 warning: YAML drops the \"!\""));
}

TEST_CASE("encodings and line ends make no difference") {
  const std::string text = GENERATE("\xef\xbb\xbfk: |\n é\n"s, "k: |\r\n é\r\n"s, "k: |\r é\r"s,
                                    "\xff\xfek\0:\0 \0|\0\n\0 \0\xe9\0\n\0"s,
                                    "---\nk: |\n é\n---\n"s, "{\n\t\"k\": \"é\\n\"\n}"s);
  CHECK(as_json(text) == R"({"k":"é\n"})");
}

TEST_CASE("a broken file is refused with its cause") {
  const auto [text, expected] = GENERATE(table<std::string, std::string>({
      {"a: \"open\nb: 1\n", "1:4 this quote is not closed"},
      {"a: 'open\nb: 1\n  ", "1:4 this quote is not closed"},
      {"a: \"open\nb: \"x\"\nc: 1\n", "1:4 this quote is not closed"},
      {"a: [1, 2\nb: 1\n", "1:4 this \"[\" is not closed"},
      {"a: 1\n---\nb: 2\n", "2:1 the file has a second YAML document"},
      {"  a: 1\nb: 2\n", "2:1 this text belongs to no key"},
      {",", "1:1 this text belongs to no key"},
      {"a:\n\tb: 1\n", "2:1 a tab is used for indentation"},
      {"a:\n  b: 1\n\tc: 1\n", "3:1 a tab is used for indentation"},
      {"a:\n  \t- 1\n", "2:3 a tab is used for indentation"},
      {"a:\u00a0x\nb: 1\n", "1:3 this is a no-break space"},
      {"a:\n\u00a0\u00a0b: 1\n", "2:1 this is a no-break space"},
      {"```yaml\na: 1\n```\n", "1:1 this line is Markdown"},
      {"a:\nb # c\nd: 1\n", "2:1 a key has no \":\" after it"},
      {"a: 1\nb", "2:1 a key has no \":\" after it"},
      {"a: [1, , 2]", "1:8 a key or an item is missing here"},
      {"a: {{ name }}", "1:5 a key must be text"},
      {"a: *b", "1:4 this alias has no anchor"},
      {"a: &a [*a]", "1:8 an alias refers to a value that contains it"},
      {"<<: 1", "1:1 \"<<\" can merge only a map"},
      {"a: !Ref b", "1:4 cannot read \"b\" with the YAML tag !Ref"},
      {"a: !!set {b}", "1:4 unsupported YAML tag"},
      {"a: 1\nb: caf\xe9\n", "2:7 the file is not valid UTF-8"},
      {"a: \xed\xa0\x80", "1:4 the file is not valid UTF-8"},
      {"\xff\xfe"
       "a",
       "0:0 the file is not valid UTF-16"},
      {"a: b\0c"s, "1:5 the file has the control character 0x00"},
  }));
  CAPTURE(text);
  CHECK_THAT(complaint(text), Catch::StartsWith(expected));
}

TEST_CASE("depth is limited to 100, through aliases too") {
  CHECK(as_json(nested(100)) == nested(100));
  CHECK_THAT(complaint(nested(101)), Catch::Contains("100 levels"));
  CHECK_THAT(complaint("- &a " + nested(99) + "\n- [*a]"), Catch::Contains("100 levels"));
  CHECK_THAT(complaint(std::string(100'000, '[')), Catch::Contains("100 levels"));
  const std::string brackets(5000, '[');
  CHECK(as_json("'" + brackets + "'") == '"' + brackets + '"');
}

TEST_CASE("aliases cannot multiply a long text without end") {
  std::string text = "- &a " + std::string(100'000, 'x') + "\n";
  for (int i = 0; i < 1000; ++i) text += "- *a\n";
  CHECK_THAT(complaint(text), Catch::Contains("64 MiB"));
}
